"""transformers asks whether a batch has any padding, which on a GPU is a wait. The batch's original knows already."""

from typing import Any

import torch
from torch import Tensor, nn

from trainkit.engine.devices.transfers import on_host


def knowing(mask: Tensor) -> Tensor:
    return mask if mask.is_cpu or torch.compiler.is_compiling() else _Mask.of(mask, on_host(mask))


class _Mask(Tensor):
    """Answers `all()` and `sum()` from the CPU, also after `to`, `view` or slicing. All else gives plain tensors."""

    __torch_function__ = nn.Parameter.__torch_function__  # which turns the subclass's own handling off
    original: Tensor

    @classmethod
    def of(cls, mask: Tensor, original: Tensor) -> "_Mask":
        (made := mask.as_subclass(cls)).original = original
        return made

    def to(self, *args: Any, **kwargs: Any) -> Tensor:
        moved = super().to(*args, **kwargs)
        return self.of(moved, self.original.to(moved.dtype))

    def view(self, *args: Any, **kwargs: Any) -> Tensor:
        return self.of(super().view(*args, **kwargs), self.original.contiguous().view(*args, **kwargs))

    def __getitem__(self, index: Any) -> Tensor:
        is_slice = isinstance(index, tuple) and all(isinstance(part, slice) for part in index)
        return self.of(super().__getitem__(index), self.original[index]) if is_slice else super().__getitem__(index)

    def all(self, *args: Any, **kwargs: Any) -> Tensor:
        return super().all(*args, **kwargs) if args or kwargs else self.original.all()

    def sum(self, *args: Any, **kwargs: Any) -> Tensor:
        return super().sum(*args, **kwargs) if args or kwargs else self.original.sum()
