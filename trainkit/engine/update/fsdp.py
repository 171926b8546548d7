"""FSDP: each process holds a part of every parameter, with its gradient and its optimizer state."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.optim import Optimizer

from trainkit.engine.batches.batch import tensors_in
from trainkit.engine.devices.dtensors import is_shard, shard_like
from trainkit.engine.devices.group import Group
from trainkit.engine.devices.hollow import copy_of_first
from trainkit.engine.devices.internals import without_views
from trainkit.engine.devices.recurrent import adapt_recurrent_layers
from trainkit.engine.update.ddp import DdpSync


class FsdpSync(DdpSync):
    """Scalars and empty tensors, which FSDP cannot split, and a loss's parameters go whole through DDP."""

    def __init__(
        self,
        roots: list[nn.Module],
        device: torch.device,
        group: Group,
        blocks: list[nn.Module],
        optimizers: Iterable[Optimizer],
    ) -> None:
        self.model: Any = roots[0]
        self.group = group
        self.units: list[Any] = [*reversed(blocks), self.model]
        names = {parameter: name for name, parameter in self.model.named_parameters()}
        mesh = init_device_mesh(device.type, (group.size,))
        for unit in self.units:  # one at a time, so that no device ever holds them all
            _fill(unit, device)
            # FSDP hooks into a unit's output, and a change in place to a view would drop that hook.
            unit.register_forward_hook(lambda unit, inputs, output: without_views(output))
            fully_shard(unit, mesh=mesh, ignored_params={one for one in unit.parameters() if not _can_split(one)})
        if device.type == "cuda":
            adapt_recurrent_layers(self.model)
        super().__init__(roots, device)
        self._named = dict(self.model.named_parameters())
        for optimizer in optimizers:
            _repoint(optimizer, {old: self._named[name] for old, name in names.items()}, device)

        # A parameter that only some processes use needs zeros from the rest. One that none uses must stay without.
        self._used: set[str] = set()
        self._watched: set[str] = set()
        if sends_zeros := getattr(self.model, "set_reduce_scatter_unused_params", None):  # older torch does not
            sends_zeros(True)
        for path, module in self.model.named_modules():
            if module in self.units:
                module.register_forward_pre_hook(partial(self._watch, path))
                if not sends_zeros:
                    module.register_forward_hook(_start_from_zeros, prepend=True)

    def begin(self, parameters: list[Tensor]) -> None:
        super().begin([parameter for parameter in parameters if not is_shard(parameter)])

    def backward(self, loss: Tensor | None, inputs: list[Tensor] | None, is_last: bool) -> None:
        self.model.set_requires_gradient_sync(is_last)
        if loss is not None:
            loss.backward()
        if is_last:
            super().backward(None, None, is_last)
            used = self.group.any_of([name in self._used for name in self._named])
            self._used = set()
            for parameter, is_used in zip(self._named.values(), used, strict=True):
                # A fused optimizer takes no whole tensor beside shards, and an empty one has nothing to learn.
                if (is_shard(parameter) and not is_used) or not parameter.numel():
                    parameter.grad = None

    def release(self) -> None:
        for unit in self.units:
            unit.reshard()

    def _watch(self, path: str, unit: nn.Module, inputs: Any) -> None:
        """It runs after FSDP's own hook, so the unit's parameters are the whole ones, which FSDP keeps reusing."""
        for name, parameter in unit.named_parameters(path, remove_duplicate=False):
            if name not in self._watched and parameter.requires_grad and not is_shard(parameter):
                self._watched.add(name)
                parameter.register_post_accumulate_grad_hook(lambda _, name=name: self._used.add(name))


def _can_split(parameter: Tensor) -> bool:
    return bool(parameter.dim() and parameter.numel())


def _fill(unit: nn.Module, device: torch.device) -> None:
    """Give it the first process's tensors, on the device."""
    new: dict[Tensor, nn.Parameter] = {}
    for module in unit.modules():
        for name, old in list(module.named_parameters(recurse=False, remove_duplicate=False)):
            if not is_shard(old):
                if old not in new:
                    new[old] = nn.Parameter(copy_of_first(old, device), old.requires_grad)
                setattr(module, name, new[old])
        for name, buffer in list(module.named_buffers(recurse=False, remove_duplicate=False)):
            setattr(module, name, torch.empty_like(buffer, device=device) if buffer.is_meta else buffer.to(device))


def _start_from_zeros(unit: nn.Module, inputs: Any, output: Any) -> None:
    """When the backward pass reaches the unit. It runs before FSDP's own hook, so the parameters are the whole ones."""
    parameters = [one for one in unit.parameters() if one.requires_grad and _can_split(one) and not is_shard(one)]

    def fill(gradient: Any) -> None:
        for parameter in parameters:
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)

    if outputs := [tensor for tensor in tensors_in(output) if tensor.requires_grad]:
        torch.autograd.graph.register_multi_grad_hook(outputs, fill, mode="any")


def _repoint(optimizer: Optimizer, new: dict[Tensor, Tensor], device: torch.device) -> None:
    """FSDP replaces the parameters that the optimizer was built with, and may have made state for."""
    for group in optimizer.param_groups:
        group["params"][:] = [new.get(parameter, parameter) for parameter in group["params"]]
    for old in list(optimizer.state):
        optimizer.state[new.get(old, old)] = state = optimizer.state.pop(old)
        for key, value in state.items():
            if old in new and key != "step" and isinstance(value, Tensor) and value.shape == old.shape:
                state[key] = shard_like(new[old], copy_of_first(value, device))
