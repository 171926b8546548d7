"""A model as the exporter traces it and ONNX sees it: named tensors in, named tensors out."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import is_dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx.experimental.symbolic_shapes import has_static_value
from torch.overrides import TorchFunctionMode

from trainkit.engine.batches.batch import Batch, Caller, map_tensors
from trainkit.engine.scoring.carried import declared_slots
from trainkit.errors import InputError, RunError
from trainkit.workflows.export.recurrent import Rewrites, recurrent_rewrites

Named = dict[str, Tensor]


class Flat(nn.Module):
    """Calls the model as for the example, with other tensors in the places of the example's."""

    def __init__(self, model: nn.Module, example: Batch) -> None:
        super().__init__()
        if carried := declared_slots(model):
            raise InputError(
                f"cannot export a model that carries `{min(carried)}` across batches: a graph has no state"
            )
        self.model = model
        arguments = self._arguments(example)
        self.template = map_tensors(lambda value: _Place() if isinstance(value, Tensor) else value, arguments)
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
        with recurrent_rewrites(self.model) as rewrites, _Tracing(tensors, rewrites):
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


class _Tracing(TorchFunctionMode):
    """Replaces the functions that the exporter translates wrongly, and watches the sizes that are to stay free.

    The exporter finds a fixed size only at the end, when nothing tells which line fixed it.
    """

    def __init__(self, inputs: Sequence[Tensor], rewrites: Rewrites) -> None:
        super().__init__()
        self.rewrites = _REWRITES | rewrites
        self.free = [size for tensor in inputs for size in tensor.shape if not has_static_value(size)]

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = self.rewrites.get(func, func)(*args, **kwargs or {})
        if any(map(has_static_value, self.free)):
            raise NotImplementedError("it would hold for one batch size or length only, as a Python loop over it does")
        return result


def _index_add(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1) -> Tensor:
    """Not as ScatterND, whose threads in ONNX Runtime lose sums where an index repeats."""
    shape = [1] * source.dim()
    shape[dim] = -1
    return input.scatter_add(dim, index.view(shape).expand_as(source), source * alpha)


_REWRITES: Rewrites = {
    torch.index_add: _index_add,
    Tensor.index_add: _index_add,
    Tensor.index_add_: lambda input, *args, **kwargs: input.copy_(_index_add(input, *args, **kwargs)),
}
