"""Takes back a step that failed, so that what it spoiled reaches no later step and no checkpoint."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from trainkit.engine.batches.batch import map_tensors
from trainkit.engine.batches.datasets import state_of
from trainkit.engine.devices.randomness import HostState, RandomState


class Rollback:
    """Holds the random state and the buffers, such as BatchNorm's running statistics, as they are now."""

    def __init__(self, modules: Iterable[nn.Module], device: torch.device, host: HostState | None = None) -> None:
        self.random = RandomState(device, host)
        self.buffers = []
        for module in modules:
            for name, buffer in module.named_buffers(recurse=False, remove_duplicate=False):
                self.buffers.append((module, name, buffer, buffer.detach().clone()))
        self._more: dict[int, Callable[[], Any]] = {}

    def keep_state(self, thing: Any) -> None:
        if (state := state_of(thing)) is not None:
            self._more[id(thing)] = lambda: thing.load_state_dict(state)

    def keep_optimizer(self, optimizer: Optimizer) -> None:
        """Its state and its parameters, once a step."""
        if id(optimizer) in self._more:
            return
        parameters = [p for group in optimizer.param_groups for p in group["params"]]
        weights, state = map_tensors(_copied, (parameters, optimizer.state))

        def restore() -> None:
            for parameter, saved in zip(parameters, weights, strict=True):
                parameter.data.copy_(saved)
            optimizer.state.clear()
            optimizer.state.update(state)

        self._more[id(optimizer)] = restore

    def restore(self) -> None:
        self.random.restore()
        for module, name, buffer, saved in self.buffers:
            # Through .data, so that a graph which is waiting for its backward pass stays valid.
            if buffer.shape == saved.shape and 0 not in buffer.stride():
                buffer.data.copy_(saved)
            setattr(module, name, buffer)
        for restore in self._more.values():
            restore()


def _copied(tensor: Tensor) -> Tensor:
    return tensor.detach().clone()
