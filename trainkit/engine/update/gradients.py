"""A step's gradients: their norm, and scaling them."""

import math
from typing import Any

import torch
from torch import Tensor

from trainkit.engine.devices import internals
from trainkit.engine.devices.dtensors import is_shard, whole
from trainkit.engine.update.nonfinite import dense_values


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
    return math.hypot(*map(Tensor.item, internals.norms(gradients))) if gradients else 0.0


def scale_gradients(parameters: list[Tensor], factor: Tensor | float) -> None:
    if not isinstance(factor, Tensor) and factor == 1:
        return
    gradients = [p.grad.to_local() if is_shard(p.grad) else p.grad for p in parameters if p.grad is not None]  # type: ignore[attr-defined]
    if gradients:
        with torch.no_grad():
            internals.multiply(gradients, factor)


def clip_gradients(parameters: list[Tensor], norm: Any, limit: float) -> None:
    factor = (limit / (norm + 1e-6)).clamp(max=1)
    if not (factor.is_cpu and factor == 1):
        scale_gradients(parameters, factor)
