"""Compares a model's outputs, allowing for rounding."""

from typing import Any

import torch
from torch import Tensor

from trainkit.engine.scoring.routing import parts_of

_MASKED = 1e30  # a score this large in size stands for an impossible choice


def named_tensors(value: Any, name: str = "output", depth: int = 3) -> dict[str, Tensor]:
    if isinstance(value, Tensor):
        return {name: value.detach().to_dense()} if value.numel() else {}
    parts = parts_of(value).items() if depth else ()
    return {key: one for part, item in parts for key, one in named_tensors(item, f"{name}.{part}", depth - 1).items()}


def differing(before: dict[str, Tensor], after: dict[str, Tensor]) -> list[str]:
    return [name for name, one in before.items() if one.shape != after[name].shape or gap(one, after[name])]


def gap(first: Tensor, second: Tensor) -> float:
    """The largest difference between floats of one shape, or 0 if rounding explains it."""
    if not first.is_floating_point():
        return 0.0
    is_rough = first.device.type != "cpu" or first.element_size() < 4  # a GPU multiplies with fewer digits
    used = ((first.abs() < _MASKED) & (second.to(first.device).abs() < _MASKED)).cpu()
    one, other = first.cpu()[used].double(), second.cpu()[used].double()
    if not len(one):
        return 0.0
    allowed = (1e-3 * one.std(correction=0) + 1e-4 * one.abs().max() + 1e-6) * (30 if is_rough else 1)
    largest = torch.dist(one, other, torch.inf)
    return float(largest) if largest > allowed else 0.0
