"""From samples to a batch of inputs and target, and from a batch to a call of the model."""

import inspect
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.data import default_collate

from trainkit.engine.devices.randomness import CPU
from trainkit.engine.devices.transfers import to_device
from trainkit.engine.protocols import field_names
from trainkit.errors import InputError, listed, suggest

TargetKey = int | str | list[str] | None


@dataclass(slots=True)
class Batch:
    inputs: Any
    target: Any
    size: int  # 0 for a filler, whose samples count for nothing
    target_by_key: Mapping[str, Any] | None = None  # of a flat dict, for a `forward` that names them

    def map(self, function: Callable[[Any], Any], size: int) -> "Batch":
        inputs, target, by_key = map_tensors(function, (self.inputs, self.target, self.target_by_key))
        return Batch(inputs, target, size, by_key)

    def to(self, device: torch.device) -> "Batch":
        return self if device == CPU else self.map(partial(to_device, device), self.size)


class Weighted(NamedTuple):
    """A target with each sample's weight in the loss. Losses and metrics get the target alone."""

    target: Any
    weight: Any


def unweighted(target: Any) -> Any:
    return target.target if type(target) is Weighted else target


class Stacked(Sequence[Any]):
    """Samples that are held as the batch that `collate` makes of them, so that it has nothing to do."""

    def __init__(self, collated: Any, size: int) -> None:
        self.collated, self.size = collated, size

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, index: Any) -> Any:
        place = range(self.size)[index]
        if place == range(self.size):
            return self
        picked = map_tensors(lambda tensor: tensor[index], self.collated)
        return Stacked(picked, len(place)) if isinstance(place, range) else picked


def map_tensors(function: Callable[[Any], Any], value: Any) -> Any:
    """Apply to all that has a `to` method, such as tensors and graphs, in dicts, lists and tuples."""
    if isinstance(value, Tensor):
        return function(value)
    if isinstance(value, Mapping):
        return {key: map_tensors(function, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return _like(value, [map_tensors(function, item) for item in value])
    return function(value) if hasattr(value, "to") else value


def tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(item)


def collate(samples: Sequence[Any]) -> Any:
    """As torch's default, but tuples stay tuples and Python's floats become float32."""
    if type(samples) is Stacked:
        return samples.collated
    first = samples[0]
    if isinstance(first, Mapping):
        if odd := next((sample for sample in samples if sample.keys() != first.keys()), None):
            raise InputError(f"samples differ in their keys: {listed(first)} against {listed(odd)}", "data")
        return {key: collate([sample[key] for sample in samples]) for key in first}
    if isinstance(first, tuple):
        return _like(first, [collate(column) for column in zip(*samples, strict=True)])
    if first is None:
        return None
    try:
        if type(first) in (int, float) or (isinstance(first, list) and first and type(first[0]) in (int, float)):
            return torch.tensor(samples)
        return default_collate(list(samples))
    except (RuntimeError, TypeError, ValueError) as error:
        problem = str(error).partition("\n")[0]
        raise InputError(
            f"needed, because these samples do not stack into a batch ({problem})", "data.collate"
        ) from None


def split_target(sample: Any, key: TargetKey, size: int = 1) -> Batch:
    """Tell inputs from target, in one sample or in a collated batch of `size`."""
    if key is None:
        return Batch(sample, None, size)
    if isinstance(key, int):
        if not isinstance(sample, (list, tuple)):
            if isinstance(sample, Mapping):
                raise InputError(f"samples are dicts, so name the target ({listed(sample)}) or set null", "data.target")
            return Batch(sample, None, size)
        if len(sample) == 1:
            return Batch(sample[0], None, size)
        if not -len(sample) <= key < len(sample):
            raise InputError(f"a sample has only {len(sample)} parts, numbered from 0", "data.target")
        inputs = list(sample)
        target = inputs.pop(key)
        return Batch(inputs[0] if len(inputs) == 1 else tuple(inputs), target, size)
    if not isinstance(sample, Mapping):
        raise InputError(f"names a key, but a sample is a {type(sample).__name__}, not a dict", "data.target")
    rest = dict(sample)
    for name in [key] if isinstance(key, str) else key:
        if name not in sample:
            raise InputError(f"samples have no key {name!r}; {suggest(name, sample)}", "data.target")
        del rest[name]
    by_key = {name: value for name, value in sample.items() if name not in rest}
    return Batch(rest, sample[key] if isinstance(key, str) else by_key, size, by_key)


def micro_slices(size: int, most: int | None) -> list[slice]:
    """Parts of near-equal size, so that none is left with one sample for BatchNorm."""
    if not most:
        return [slice(0, size)]
    num_parts = -(-size // most)
    return [slice(*ends) for ends in itertools.pairwise(size * i // num_parts for i in range(num_parts + 1))]


def as_samples(collated: Any) -> Stacked:
    """Of a batch that the user put together."""
    size = next((len(tensor) for tensor in tensors_in(collated) if tensor.dim()), 0)
    if not size:
        raise InputError("a batch needs a tensor with at least one sample along its first dimension")
    return Stacked(collated, size)


def check_divisible(samples: Stacked, key: str) -> None:
    if any(tensor.shape[:1] != (samples.size,) for tensor in tensors_in(samples.collated)):
        raise InputError("needs the samples along the first dimension of every tensor", key)


def from_collated(collated: Any, key: TargetKey, most: int | None = None) -> list[Batch]:
    """The micro-batches of a batch that the user put together."""
    size = len(samples := as_samples(collated))
    batch = split_target(collated, key, size)
    if not most or size <= most:
        return [batch]
    check_divisible(samples, "trainer.micro_batch_size")
    return [batch.map(lambda tensor, s=s: tensor[s], s.stop - s.start) for s in micro_slices(size, most)]  # type: ignore[misc]


class Caller:
    """Calls a model with a batch's inputs: a dict by keyword, a tuple by position."""

    def __init__(self, model: nn.Module, function: Callable[..., Any] | None = None) -> None:
        self.function = model if function is None else function
        self.name = f"{type(model).__name__}.forward"
        self.signature = inspect.signature(model.forward)
        parameters = self.signature.parameters.values()
        self.unpacks = sum(p.kind is not p.VAR_KEYWORD and p.kind is not p.KEYWORD_ONLY for p in parameters) > 1
        self.unpacks |= any(p.kind is p.VAR_POSITIONAL for p in parameters)

    def __call__(self, batch: Batch) -> Any:
        args, kwargs = (batch.inputs,), {}
        if isinstance(batch.inputs, Mapping):
            named = {k: v for k, v in (batch.target_by_key or {}).items() if k in self.signature.parameters}
            args, kwargs = (), {**batch.inputs, **named}  # type: ignore[assignment]
        elif type(batch.inputs) is tuple and (self.unpacks or len(batch.inputs) == 1):
            args = batch.inputs
        try:
            return self.function(*args, **kwargs)
        except TypeError:
            try:
                self.signature.bind(*args, **kwargs)
            except TypeError as mismatch:
                given = f"the keys {listed(kwargs)}" if kwargs else f"{len(args)} by position"
                takes = ", ".join(self.signature.parameters)
                raise InputError(
                    f"{self.name}({takes}) cannot take a sample's inputs, {given}: {mismatch}."
                    " To keep a key from the model, list it in data.target",
                    "model",
                ) from None
            raise
        except RuntimeError as error:
            if "double" in str(error).lower() and any(t.dtype is torch.float64 for t in tensors_in(batch.inputs)):
                error.add_note("the inputs are float64, as NumPy's are by default; make the dataset give float32")
            raise


def _like(model: Sequence[Any], items: list[Any]) -> Any:
    return type(model)(*items) if field_names(model) else type(model)(items)  # type: ignore[call-arg]
