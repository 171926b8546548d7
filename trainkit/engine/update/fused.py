"""Adam and AdamW through torch's fused kernel, which is several times faster and differs only in rounding."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Adam, AdamW, Optimizer
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks


def fuse(optimizer: Optimizer) -> bool:
    """Switch `fused` on where it is safe and was left open. True if `fused_step` may then stand in for `step`."""
    if type(optimizer) not in (Adam, AdamW) or not all(map(_suits, optimizer.param_groups)):
        return False
    for group in optimizer.param_groups:
        group["fused"] = True
        for parameter in group["params"]:
            if state := optimizer.state.get(parameter):
                state["step"] = state["step"].to(parameter.device, torch.float32)
                for name in ("exp_avg", "exp_avg_sq"):
                    if state[name].stride() != parameter.stride():
                        state[name] = torch.empty_like(parameter).copy_(state[name])
    return True


def fused_step(optimizer: Optimizer) -> None:
    """The bits of `optimizer.step()`, without the bookkeeping that takes longer than a small model's update."""
    work = []
    for group in optimizer.param_groups:
        parameters = [parameter for parameter in group["params"] if parameter.grad is not None]
        work.append((group, parameters, [optimizer.state[parameter] for parameter in parameters]))
    if _is_watched(optimizer) or not all(group["fused"] and states and all(states) for group, _, states in work):
        optimizer.step()  # which also creates the state
        return
    with torch.set_grad_enabled(False):
        for group, parameters, states in work:
            _update(group, parameters, states)


def _update(group: dict[str, Any], parameters: list[Any], states: list[dict[str, Tensor]]) -> None:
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


_ONES = [torch.ones((), dtype=torch.float32)]  # on a CPU, a number would be made a tensor for each parameter


def _suits(group: dict[str, Any]) -> bool:
    is_wanted = group["fused"] or (group["fused"] is None and group["foreach"] is None)
    is_plain = not any(group[name] for name in ("amsgrad", "capturable", "differentiable"))
    has_numbers = not any(isinstance(value, Tensor) for value in (group["lr"], *group["betas"]))
    kinds = {(p.device, p.dtype) for p in group["params"]}
    return is_wanted and is_plain and has_numbers and len(kinds) == 1 and all(map(_is_dense, group["params"]))


def _is_dense(parameter: Tensor) -> bool:
    """The kernel walks through memory, so a parameter, its gradient and its state must be laid out alike."""
    if type(parameter) is not nn.Parameter or parameter.layout is not torch.strided:
        return False
    is_packed = parameter.is_contiguous() or parameter.is_contiguous(memory_format=torch.channels_last)
    return is_packed and parameter.dtype is torch.float32 and (parameter.is_cpu or parameter.is_cuda)


def _is_watched(optimizer: Optimizer) -> bool:
    """By a hook, or by a wrapper around `step` other than a scheduler's."""
    wrapper = vars(optimizer).get("step")
    return bool(
        optimizer._optimizer_step_pre_hooks
        or optimizer._optimizer_step_post_hooks
        or _global_optimizer_pre_hooks
        or _global_optimizer_post_hooks
        or (wrapper and not hasattr(wrapper, "_wrapped_by_lr_sched"))
    )
