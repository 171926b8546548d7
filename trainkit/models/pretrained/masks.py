"""transformers asks whether a batch has any padding, which on a GPU is a wait. The batch's original knows already."""

from typing import Any

import torch
from torch import Tensor, nn

from trainkit.engine.devices.transfers import on_host


def knowing(mask: Tensor) -> Tensor:
    return mask if mask.is_cpu or torch.compiler.is_compiling() else _Mask.of(mask, on_host(mask).all())


class _Mask(Tensor):
    """Answers `all()` from the CPU, also after `to`. Other operations give plain tensors, as a Parameter's do."""

    __torch_function__ = nn.Parameter.__torch_function__
    is_full: Tensor

    @classmethod
    def of(cls, mask: Tensor, is_full: Tensor) -> "_Mask":
        (made := mask.as_subclass(cls)).is_full = is_full
        return made

    def to(self, *args: Any, **kwargs: Any) -> Tensor:
        return self.of(super().to(*args, **kwargs), self.is_full)

    def all(self, *args: Any, **kwargs: Any) -> Tensor:
        return super().all(*args, **kwargs) if args or kwargs else self.is_full
