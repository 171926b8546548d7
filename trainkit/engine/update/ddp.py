"""Sums gradients over processes that each hold all of the weights, through DistributedDataParallel."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from trainkit.engine.devices import internals
from trainkit.engine.devices.dtensors import is_shard
from trainkit.errors import InputError


class DdpSync:
    """DDP wraps the finished loss, not the model. So a loss or an updater may use any part of the model in any way."""

    def __init__(self, roots: Iterable[nn.Module], device: torch.device) -> None:
        self.roots, self.device = list(roots), device
        self._by_parameters: dict[tuple[int, ...], DistributedDataParallel] = {}
        for name, module in (found for root in self.roots for found in root.named_modules()):
            if getattr(module, "sparse", None) is True:
                problem = f"{name} has sparse gradients, which cannot be summed over processes"
                raise InputError(problem, "trainer.processes")
        _broadcast(
            [parameter.data for root in self.roots for parameter in root.parameters() if not is_shard(parameter)]
        )
        self.share_buffers()

    def begin(self, parameters: list[Tensor]) -> None:
        """Before the first backward pass for these parameters, as DDP watches which of them get a gradient."""
        key = tuple(map(id, parameters))
        if parameters and key not in self._by_parameters:
            # Looking for unused parameters also keeps the buckets, and so the rounding, the same after a resume.
            self._by_parameters[key] = DistributedDataParallel(
                _Passage(parameters, self.device), find_unused_parameters=True, init_sync=False
            )
        self._wrapper = self._by_parameters.get(key)

    def backward(self, loss: Tensor | None, inputs: list[Tensor] | None, is_last: bool) -> None:
        """The last call of a step leaves the mean over processes. A process without samples has no loss."""
        if is_last and self._wrapper:
            self._wrapper(loss).backward(inputs=inputs and [*inputs, self._wrapper.module.anchor])
        elif loss is not None:
            loss.backward(inputs=inputs)

    def drop_buckets(self) -> None:
        """After other parameters began to train. Each set of them has buckets as large as itself."""
        self._by_parameters.clear()

    def share_buffers(self) -> None:
        """BatchNorm's running statistics are those of the first process, as under DDP."""
        _broadcast([buffer.data for root in self.roots for buffer in root.buffers()])

    def release(self) -> None:
        """After a forward pass that no backward pass follows."""


class _Passage(nn.Module):
    def __init__(self, parameters: list[Tensor], device: torch.device) -> None:
        super().__init__()
        self.synced = nn.ParameterList(parameters)
        self.anchor = nn.Parameter(torch.zeros((), device=device))  # a gradient that every process has
        self.idle = nn.Parameter(torch.zeros((), device=device))  # or DDP warns that nothing was unused

    def forward(self, loss: Tensor | None) -> Tensor:
        self.anchor.grad = None
        return self.anchor * 0 if loss is None else self.anchor * 0 + loss


def _broadcast(tensors: list[Tensor]) -> None:
    if tensors := [tensor for tensor in tensors if tensor.layout is torch.strided and 0 not in tensor.stride()]:
        internals.broadcast(tensors)
