"""What the engine asks of the objects that users hand it. `isinstance` with a protocol is too slow for a step."""

from contextlib import AbstractContextManager
from typing import Any, Protocol, runtime_checkable


@runtime_checkable
class Indexable(Protocol):
    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Any: ...


@runtime_checkable
class Sampler(Protocol):
    def indices(self, dataset: Any, epoch: int, generator: Any, /) -> Any: ...


@runtime_checkable
class Metric(Protocol):
    def update(self, output: Any, target: Any, /) -> Any: ...
    def compute(self, totals: Any, /) -> Any: ...


@runtime_checkable
class TextMetric(Metric, Protocol):
    """Its `update` gets the texts that the model writes, and a list of references for each."""

    scores_texts: bool


@runtime_checkable
class NeedsWholeTensors(Protocol):
    """An optimizer that cannot work on a shard of a weight."""

    needs_whole_tensors: bool


@runtime_checkable
class Writer(Protocol):
    def write(self, record: dict[str, Any], /) -> None: ...


@runtime_checkable
class StandIn(Protocol):
    """An extension that puts other weights into the model while it is scored, as `ema` does."""

    def evaluating(self) -> AbstractContextManager[Any]: ...


def has_state(thing: Any) -> bool:
    """No protocol, since from Python 3.12 those overlook what a wrapper passes on through `__getattr__`."""
    return hasattr(thing, "state_dict")


def load_state(thing: Any, state: Any) -> None:
    if hasattr(thing, "load_state_dict"):
        thing.load_state_dict(state)


def attributes_of(thing: Any) -> dict[str, Any]:
    """What the object itself holds, which is nothing for a number or a class with slots."""
    return dict(getattr(thing, "__dict__", {}))


def field_names(sequence: Any) -> tuple[str, ...]:
    """Of a named tuple. Other sequences have none."""
    return getattr(sequence, "_fields", ())
