"""A model that one process builds for all. The others have its parameters on the meta device, until FSDP."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn
from torch.utils.weak import WeakIdKeyDictionary

from trainkit.engine.devices.group import Group
from trainkit.engine.devices.randomness import RandomState
from trainkit.errors import InputError
from trainkit.notes import note

Built = TypeVar("Built")


def built_by_first(build: Callable[[], Built], group: Group) -> Built:
    """Every process must call it. The weights, and the random numbers that follow, are those of a single process."""
    model: Any = None
    if group.is_first:
        model = build()
    else:
        with suppress(Exception), _without_weights():  # a real fault shows in the first process
            model = build()
    if group.any(not isinstance(model, nn.Module) or any(map(nn.parameter.is_lazy, model.parameters()))):
        note("every process builds the whole model, as it has lazy layers or its constructor reads its weights")
        return model if group.is_first else build()
    RandomState().load_state_dict(group.from_first(lambda: RandomState().state_dict()))
    modules = list(model.modules())
    for module, values in zip(modules, group.from_first(lambda: list(map(_loose_values, modules))), strict=True):
        vars(module).update(values)
    return model  # type: ignore[no-any-return]


@contextmanager
def _without_weights() -> Iterator[None]:
    """Buffers and other tensors stay real. A parameter is replaced before anything has written to its memory."""
    twins: Any = WeakIdKeyDictionary()  # so that one that is given to two modules stays one

    def hollowed(module: nn.Module, name: str, parameter: nn.Parameter) -> Any:
        if parameter.is_meta or nn.parameter.is_lazy(parameter):
            return parameter
        return twins.setdefault(parameter, nn.Parameter(parameter.detach().to("meta"), parameter.requires_grad))

    with nn.modules.module.register_module_parameter_registration_hook(hollowed):
        yield


def _loose_values(module: nn.Module) -> dict[str, Any]:
    """What a constructor may have drawn at random or found from the weights, and is no parameter or buffer."""
    declared = getattr(module, "found_from_weights", ())
    found = {name: value for name, value in vars(module).items() if isinstance(value, Tensor) or name in declared}
    return {name: value.detach() if isinstance(value, Tensor) else value for name, value in found.items()}


def is_hollow(model: nn.Module, group: Group) -> bool:
    """Whether any process holds it without weights. Every process must call it."""
    has_none = any(parameter.is_meta for parameter in model.parameters())
    anywhere, in_first = group.any_of([has_none, has_none and group.is_first]) if group.is_sharded else (False, False)
    if in_first:
        raise InputError("has weights on the meta device in the first process, which must hold them all", "model")
    return anywhere


def copy_of_first(tensor: Tensor, device: torch.device) -> Tensor:
    """On the device. Every process must call it."""
    own = torch.empty_like(tensor, device=device) if tensor.is_meta else tensor.detach().to(device)
    distributed.broadcast(own := own.contiguous(), src=0)
    return own
