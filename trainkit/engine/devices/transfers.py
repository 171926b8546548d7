"""Copies between the CPU and a device that do not wait for the device's work."""

from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

_originals: Any = WeakIdKeyDictionary()


def to_device(device: torch.device, value: Any) -> Any:
    """A tensor, or anything else that has a `to` method. MPS has no float64, so it gets float32."""
    if device.type == "mps" and isinstance(value, Tensor) and value.dtype is torch.float64:
        value = value.float()
    if device.type == "cpu" or not (type(value) is Tensor and value.is_cpu and value.layout is torch.strided):
        return value.to(device)
    moved = value.contiguous().pin_memory().to(device, non_blocking=True) if device.type == "cuda" else value.to(device)
    if not value.is_floating_point():
        _originals[moved] = value
    return moved


def on_host(tensor: Tensor) -> Tensor:
    """As `cpu()`. Of a batch's whole numbers, such as lengths and classes, it is the original, and so takes no wait."""
    if tensor.is_cpu:
        return tensor
    original: Tensor | None = _originals.get(tensor)
    return tensor.cpu() if original is None else original


def send_to_host(value: Any) -> Any:
    """Starts a copy, which must not be read before the next wait for the device."""
    return value.detach().to("cpu", non_blocking=True) if isinstance(value, Tensor) else value
