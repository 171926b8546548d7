"""Predicts on many texts at once, in batches of like length, for a model that says how many tokens it can take."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Protocol, runtime_checkable

from trainkit.engine.scoring.eval_loop import EvalLoop
from trainkit.inference.rows import Results

Predict = Callable[[Sequence[Any]], Results]

_ROWS_AT_ONCE = 8192


@runtime_checkable
class MeasuresSamples(Protocol):
    """A task."""

    def length_of(self, sample: Any) -> int: ...


@runtime_checkable
class TakesManyTokens(Protocol):
    """A model that needs little memory for a token."""

    tokens_at_once: int  # padding included


def fitted_batches(task: object, loop: EvalLoop, predict: Predict) -> tuple[int, Predict]:
    """How many samples to take at a time, and what predicts on them. A batch size that the user has set holds."""
    model, is_sized = loop.objective.model, loop.batching.eval_batch_size or loop.options.micro_batch_size
    if is_sized or not (isinstance(task, MeasuresSamples) and isinstance(model, TakesManyTokens)):
        return loop.batching.batch_size, predict
    return _ROWS_AT_ONCE * loop.group.size, partial(_by_length, predict, task.length_of, model.tokens_at_once)


def _by_length(predict: Predict, length_of: Callable[[Any], int], most: int, samples: Sequence[Any]) -> Results:
    results: dict[int, dict[str, Any]] = {}
    for places in _batches(list(map(length_of, samples)), most):
        results.update(zip(places, predict([samples[place] for place in places]), strict=True))
    return [results[place] for place in range(len(samples))]


def _batches(lengths: list[int], most: int) -> Iterator[list[int]]:
    order, start = sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True), 0
    while start < len(order):
        size = max(most // max(lengths[order[start]], 1), 1)
        yield order[start : (start := start + size)]
