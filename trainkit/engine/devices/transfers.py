"""Copies between the CPU and a device that do not wait for the device's work."""

from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

_originals: Any = WeakIdKeyDictionary()  # by the storage of their copy


def to_device(device: torch.device, value: Any) -> Any:
    """A tensor, or anything else that has a `to` method. MPS has no float64, so it gets float32."""
    if device.type == "mps" and isinstance(value, Tensor) and value.dtype is torch.float64:
        value = value.float()
    if device.type == "cpu" or not (type(value) is Tensor and value.is_cpu and value.layout is torch.strided):
        return value.to(device)
    value = value.contiguous()
    moved = value.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else value.to(device)
    if not value.is_floating_point():
        _originals[moved.untyped_storage()] = value
    return moved


def on_host(tensor: Tensor) -> Tensor:
    """As `cpu()`, but for a batch's whole numbers, and views of them, it takes no wait: they come as loaded."""
    original: Tensor | None = None if tensor.is_cpu else _originals.get(tensor.untyped_storage())
    if original is None or original.dtype is not tensor.dtype:
        return tensor.cpu()
    return original.as_strided(tensor.shape, tensor.stride(), original.storage_offset() + tensor.storage_offset())


def masked(mask: Tensor, tensor: Tensor) -> Tensor:
    """`tensor[mask]`, with a mask on the CPU. With one on the device, the host would wait for its count."""
    if tensor.is_cpu:
        return tensor[mask]
    if tensor.untyped_storage() in _originals:
        return to_device(tensor.device, on_host(tensor)[mask])  # type: ignore[no-any-return]
    return tensor[tuple(to_device(tensor.device, axis) for axis in mask.nonzero(as_tuple=True))]


def repeated(count: int, tensor: Tensor) -> Tensor:
    """Each row `count` times. If `on_host` took no wait for the tensor, it takes none for the result."""
    if not tensor.is_cpu and tensor.untyped_storage() in _originals:
        return to_device(tensor.device, on_host(tensor).repeat_interleave(count, 0))  # type: ignore[no-any-return]
    return tensor.repeat_interleave(count, 0)


def send_to_host(value: Any) -> Any:
    """Starts a copy, which must not be read before the next wait for the device."""
    return value.detach().to("cpu", non_blocking=True) if isinstance(value, Tensor) else value
