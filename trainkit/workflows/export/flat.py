"""A model as ONNX sees one: named tensors in, named tensors out."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass, replace
from typing import Any

from torch import Tensor, nn

from trainkit.engine.batch import Batch, Caller, map_tensors
from trainkit.workflows.export.rewrites import Rewrites

Named = dict[str, Tensor]


class Flat(nn.Module):
    """Calls the model as for the example, with other tensors in the places of the example's."""

    def __init__(self, model: nn.Module, example: Batch) -> None:
        super().__init__()
        self.model = model
        self.template = map_tensors(_placeholder, self._arguments(example))

    def inputs(self, batch: Batch) -> Named:
        """By the names of `forward`'s parameters."""
        args, kwargs = self._arguments(batch)
        return named(inspect.signature(self.model.forward).bind_partial(*args).arguments | kwargs)

    def outputs(self, tensors: Sequence[Tensor]) -> Named:
        pending = iter(tensors)
        args, kwargs = map_tensors(lambda value: next(pending) if isinstance(value, _Place) else value, self.template)
        return named(getattr(self.model, "forward_onnx", self.model)(*args, **kwargs))

    def forward(self, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Only for tracing."""
        with Rewrites():
            return tuple(self.outputs(tensors).values())

    def _arguments(self, batch: Batch) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """As in training, but a target is left out where `forward` can do without it."""
        parameters = inspect.signature(self.model.forward).parameters
        needed = {name for name, parameter in parameters.items() if parameter.default is parameter.empty}
        batch = replace(batch, target_by_key={k: v for k, v in (batch.target_by_key or {}).items() if k in needed})
        args, kwargs = Caller(self.model, lambda *args, **kwargs: (args, kwargs))(batch)
        return args, kwargs


def named(value: Any, name: str = "") -> Named:
    """The tensors in it. A key is a name as it is, or after its holder's name, and so is a place."""
    if isinstance(value, Tensor):
        return {name or "output": value}
    if is_dataclass(value) and not isinstance(value, Mapping):
        value = vars(value)
    if isinstance(value, list | tuple):
        places = [str(place) if name else f"output_{place}" for place in range(len(value))]
        value = dict(zip(getattr(value, "_fields", places), value, strict=True))
    found: Named = {}
    for key, item in value.items() if isinstance(value, Mapping) else ():
        found.update(named(item, f"{name}_{key}" if name else str(key)))
    return found


class _Place:
    to = None  # so that `map_tensors` visits it


def _placeholder(value: Any) -> Any:
    return _Place() if isinstance(value, Tensor) else value
