"""The engine's calls of torch's private API. They are made on tested versions only; others get public calls."""

import sys
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, distributed, nn
from torch.optim import Optimizer

if TYPE_CHECKING:
    from torch._C._distributed_c10d import Store

IS_TESTED = torch.__version__.startswith(("2.10.", "2.13.", "2.14."))  # where the tests have passed

_BUCKET_BYTES = 2**25
_ONES = [torch.ones((), dtype=torch.float32)]  # on a CPU, a number would be made a tensor for each parameter


def backward(total: Tensor, factor: Tensor | float, inputs: list[Tensor] | None) -> None:
    """Of `total * factor`. On a CPU it goes straight to autograd's engine, past a tenth of a small step in checks."""
    if IS_TESTED and inputs is None and type(total) is Tensor and total.is_cpu and type(factor) is float:
        seed = _constant(factor, total.dtype)
        torch.autograd.Variable._execution_engine.run_backward((total,), (seed,), False, False, (), True, True)
    else:
        (total * factor).backward(inputs=inputs)


@lru_cache(8)
def _constant(value: float, dtype: torch.dtype) -> Tensor:
    return torch.scalar_tensor(value, dtype=dtype, device="cpu")


def norms(tensors: list[Tensor]) -> list[Tensor] | tuple[Tensor, ...]:
    return torch._foreach_norm(tensors) if IS_TESTED else [torch.linalg.vector_norm(tensor) for tensor in tensors]


def multiply(tensors: list[Tensor], factor: Tensor | float) -> None:
    if IS_TESTED:
        torch._foreach_mul_(tensors, factor)
    else:
        for tensor in tensors:
            tensor.mul_(factor)


def fused_step(optimizer: Optimizer) -> None:
    """The bits of a fused Adam's `step()`, without the bookkeeping that takes longer than a small model's update."""
    work = []
    for group in optimizer.param_groups:
        parameters = [parameter for parameter in group["params"] if parameter.grad is not None]
        work.append((group, parameters, [optimizer.state[parameter] for parameter in parameters]))
    has_state = all(group["fused"] and states and all(states) for group, _, states in work)
    if not (IS_TESTED and has_state) or _is_watched(optimizer):
        optimizer.step()  # which also creates the state
        return
    with torch.set_grad_enabled(False):
        for group, parameters, states in work:
            _adam_update(group, parameters, states)


def _adam_update(group: dict[str, Any], parameters: list[Any], states: list[dict[str, Tensor]]) -> None:
    steps = [state["step"] for state in states]
    torch._foreach_add_(steps, _ONES * len(steps) if steps[0].is_cpu else 1)
    (torch._fused_adamw_ if group["decoupled_weight_decay"] else torch._fused_adam_)(
        parameters,
        [parameter.grad for parameter in parameters],
        [state["exp_avg"] for state in states],
        [state["exp_avg_sq"] for state in states],
        [],
        steps,
        lr=group["lr"],
        beta1=group["betas"][0],
        beta2=group["betas"][1],
        weight_decay=group["weight_decay"],
        eps=group["eps"],
        amsgrad=False,
        maximize=group["maximize"],
    )


def _is_watched(optimizer: Optimizer) -> bool:
    """By a hook, or by a wrapper around `step` other than a scheduler's."""
    wrapper, home = vars(optimizer).get("step"), sys.modules[Optimizer.__module__]
    return bool(
        optimizer._optimizer_step_pre_hooks
        or optimizer._optimizer_step_post_hooks
        or home._global_optimizer_pre_hooks
        or home._global_optimizer_post_hooks
        or (wrapper and not hasattr(wrapper, "_wrapped_by_lr_sched"))
    )


def mark_as_stepped(optimizer: Any) -> None:
    """Or its scheduler warns after a fused or skipped first step. Elsewhere that harmless warning stays."""
    if IS_TESTED:
        optimizer._opt_called = True


def schedulers_in(scheduler: Any) -> list[Any]:
    """Itself, and those that it chains."""
    inner = getattr(scheduler, "_schedulers", ()) if IS_TESTED else ()
    return [scheduler, *(found for one in inner for found in schedulers_in(one))]


def broadcast(tensors: list[Tensor]) -> None:
    """From the first process."""
    if IS_TESTED:
        distributed._broadcast_coalesced(distributed.group.WORLD, tensors, _BUCKET_BYTES, 0)  # type: ignore[attr-defined, arg-type]
    else:
        for tensor in tensors:
            distributed.broadcast(packed := tensor.contiguous(), src=0)
            tensor.copy_(packed)


def default_store() -> "Store | None":
    return distributed.distributed_c10d._get_default_store() if IS_TESTED else None


def without_views(output: Any) -> Any:
    """A module's output, with copies in place of views."""
    if not IS_TESTED:
        return output.clone() if isinstance(output, Tensor) else output
    from torch.utils._pytree import tree_any_only, tree_map_only

    if tree_any_only(Tensor, Tensor._is_view, output):
        return tree_map_only(Tensor, lambda tensor: tensor.clone() if tensor._is_view() else tensor, output)
    return output


def may_hold_buffers(module: nn.Module) -> bool:
    """Of its own. One that is None so far counts, and no public call lists it."""
    return not IS_TESTED or bool(module._buffers)


def unwrapped(model: nn.Module) -> nn.Module:
    """The plain module inside `torch.compile`'s wrapper, whose keys would otherwise have a prefix."""
    return getattr(model, "_orig_mod", model)
