"""A step's gradients: computing them, their norm, and scaling them."""

import math
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Variable

from trainkit.engine.devices.dtensors import is_shard, whole
from trainkit.engine.update.nonfinite import dense_values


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


def gradient_norm(parameters: list[Tensor]) -> Tensor:
    """With the bits of `clip_grad_norm_`'s."""
    gradients = [dense_values(parameter.grad) for parameter in parameters if parameter.grad is not None]
    norm = torch.nn.utils.get_total_norm([gradient for gradient in gradients if not is_shard(gradient)])
    if shards := list(filter(is_shard, gradients)):
        return torch.hypot(whole(torch.nn.utils.get_total_norm(shards)), norm)
    return norm


def quick_norm(parameters: list[Tensor]) -> Tensor | float:
    """The same but for rounding, and on a CPU in a third of the time."""
    gradients = []
    for parameter in parameters:
        if (gradient := parameter.grad) is not None:
            if type(gradient) is not Tensor or gradient.is_sparse or not gradient.is_cpu:
                return gradient_norm(parameters)
            gradients.append(gradient)
    return math.hypot(*map(Tensor.item, torch._foreach_norm(gradients))) if gradients else 0.0


def scale_gradients(parameters: list[Tensor], factor: Tensor | float) -> None:
    if not isinstance(factor, Tensor) and factor == 1:
        return
    gradients = [p.grad.to_local() if is_shard(p.grad) else p.grad for p in parameters if p.grad is not None]  # type: ignore[attr-defined]
    if gradients:
        with torch.no_grad():
            torch._foreach_mul_(gradients, factor)


def clip_gradients(parameters: list[Tensor], norm: Any, limit: float) -> None:
    factor = (limit / (norm + 1e-6)).clamp(max=1)
    if not (factor.is_cpu and factor == 1):
        scale_gradients(parameters, factor)
