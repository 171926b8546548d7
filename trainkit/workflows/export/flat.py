"""A model as ONNX sees one: named tensors in, named tensors out."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import is_dataclass, replace
from typing import Any

from torch import Tensor, nn

from trainkit.engine.batches.batch import Batch, Caller, map_tensors
from trainkit.errors import RunError
from trainkit.workflows.export.recurrent import recurrent_rewrites
from trainkit.workflows.export.tracing import Tracing

Named = dict[str, Tensor]


class Flat(nn.Module):
    """Calls the model as for the example, with other tensors in the places of the example's."""

    def __init__(self, model: nn.Module, example: Batch) -> None:
        super().__init__()
        self.model = model
        self.template = map_tensors(_placeholder, self._arguments(example))
        self.layout = self._layout(example)

    def inputs(self, batch: Batch) -> Named:
        """By the names of `forward`'s parameters. All but its tensors becomes part of the graph, so may not vary."""
        if changed := sorted(self._layout(batch).items() ^ self.layout.items()):
            raise _unfit(changed[0][0], "it is not a tensor with the same number of dimensions in every batch")
        return {name: value for name, value in self._leaves(batch) if isinstance(value, Tensor)}

    def outputs(self, tensors: Sequence[Tensor]) -> Named:
        pending = iter(tensors)
        args, kwargs = map_tensors(lambda value: next(pending) if isinstance(value, _Place) else value, self.template)
        result = getattr(self.model, "forward_onnx", self.model)(*args, **kwargs)
        leaves = _leaves(vars(result) if is_dataclass(result) else result)
        return {name: value for name, value in leaves if isinstance(value, Tensor)}

    def forward(self, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Only the exporter calls this."""
        with recurrent_rewrites(self.model) as rewrites, Tracing(tensors, rewrites):
            return tuple(self.outputs(tensors).values())

    def _arguments(self, batch: Batch) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """As in training, but a target is left out where `forward` can do without it."""
        parameters = inspect.signature(self.model.forward).parameters
        needed = {name for name, parameter in parameters.items() if parameter.default is parameter.empty}
        batch = replace(batch, target_by_key={k: v for k, v in (batch.target_by_key or {}).items() if k in needed})
        args, kwargs = Caller(self.model, lambda *args, **kwargs: (args, kwargs))(batch)
        return args, kwargs

    def _leaves(self, batch: Batch) -> Iterator[tuple[str, Any]]:
        args, kwargs = self._arguments(batch)
        return _leaves(inspect.signature(self.model.forward).bind_partial(*args).arguments | kwargs)

    def _layout(self, batch: Batch) -> dict[str, str]:
        layout = {}
        for name, value in self._leaves(batch):
            if not isinstance(value, Tensor | str | int | float | None):
                raise _unfit(name, f"ONNX takes tensors, not a {type(value).__name__}")
            layout[name] = f"{value.dim()} dimensions" if isinstance(value, Tensor) else repr(value)
        return layout


def _leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """A key is a name as it is, or after its holder's name, and so is a place."""
    if isinstance(value, list | tuple):
        places = [str(place) if name else f"output_{place}" for place in range(len(value))]
        value = dict(zip(getattr(value, "_fields", places), value, strict=True))
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _leaves(item, f"{name}_{key}" if name else str(key))
    else:
        yield name or "output", value


def _unfit(name: str, reason: str) -> RunError:
    return RunError(f"cannot export the input {name!r}: {reason}\nMake the dataset, or data.collate, give it as one")


class _Place:
    to = None  # so that `map_tensors` visits it


def _placeholder(value: Any) -> Any:
    return _Place() if isinstance(value, Tensor) else value
