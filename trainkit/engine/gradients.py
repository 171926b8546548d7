"""A step's gradients: computing them, their norm, and scaling them."""

import math
from functools import lru_cache

import torch
from torch import Tensor
from torch.autograd import Variable

from trainkit.engine.nonfinite import dense_values
from trainkit.engine.shards import is_shard, whole


def backward(total: Tensor, factor: Tensor | float, inputs: list[Tensor] | None) -> None:
    """Of `total * factor`. On a CPU it goes straight to autograd's engine, past a tenth of a small step in checks."""
    if inputs is None and type(total) is Tensor and total.is_cpu and type(factor) is float:
        seed = _constant(factor, total.dtype)
        Variable._execution_engine.run_backward((total,), (seed,), False, False, (), True, True)
    else:
        (total * factor).backward(inputs=inputs)


@lru_cache(8)
def _constant(value: float, dtype: torch.dtype) -> Tensor:
    return torch.scalar_tensor(value, dtype=dtype, device="cpu")


def gradient_norm(parameters: list[Tensor]) -> Tensor | float:
    """A number on the CPU. On a GPU it stays a tensor, so that it can be read together with the loss."""
    gradients, are_plain = [], True
    for parameter in parameters:
        if (gradient := parameter.grad) is not None:
            gradients.append(dense_values(gradient) if gradient.is_sparse else gradient)
            are_plain = are_plain and type(gradient) is Tensor and gradient.is_cpu
    if gradients and are_plain:
        return math.hypot(*map(Tensor.item, torch._foreach_norm(gradients)))
    shards, rest = [g for g in gradients if is_shard(g)], [g for g in gradients if not is_shard(g)]
    norm = torch.nn.utils.get_total_norm(rest)
    return (whole(torch.nn.utils.get_total_norm(shards)).square() + norm.square()).sqrt() if shards else norm  # type: ignore[no-any-return]


def scale_gradients(parameters: list[Tensor], factor: Tensor | float) -> None:
    if not isinstance(factor, Tensor) and factor == 1:
        return
    gradients = [p.grad.to_local() if is_shard(p.grad) else p.grad for p in parameters if p.grad is not None]  # type: ignore[attr-defined]
    if gradients:
        with torch.no_grad():
            torch._foreach_mul_(gradients, factor)


def clip_gradients(parameters: list[Tensor], norm: Tensor | float, limit: float) -> None:
    factor = limit / (norm + 1e-6)
    scale_gradients(parameters, factor.clamp(max=1) if isinstance(factor, Tensor) else min(factor, 1))
