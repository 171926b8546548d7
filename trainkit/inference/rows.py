"""Gives rows their predictions, a batch at a time."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from trainkit.data.readers.tables.batch import Batch, RecordBatch
from trainkit.data.writing.rows import Columns
from trainkit.engine.scoring.eval_loop import EvalLoop
from trainkit.errors import InputError

Results = list[dict[str, Any]]

_ADDED = ("prediction", "probabilities", "spans", "tokens")  # an input field of such a name is kept under another


class Predictor:
    """`predict` gets batches of `size`, of which each process has a share."""

    def __init__(self, loop: EvalLoop, size: int, predict: Callable[[Any], Results], probabilities: bool) -> None:
        self._loop, self._size, self._predict, self._probabilities = loop, size, predict, probabilities
        self._carried = loop.new_carried()

    def rows(self, items: Iterable[tuple[Any, ...]]) -> Iterator[dict[str, Any]]:
        """Each item has the fields of a row, and what `predict` takes for it."""
        pending = iter(items)
        while chunk := list(itertools.islice(pending, self._size)):
            results = self._results([given for _, given in chunk])
            yield from map(with_result, (record for record, _ in chunk), results)

    def columns(self, encoded: Iterable[tuple[Batch, Sequence[Any]]]) -> Iterator[dict[str, Any] | Columns]:
        """What was read by column stays so."""
        for batch, results in results_by_batch(encoded, self._size, self._results):
            if isinstance(batch, RecordBatch):
                yield from map(with_result, (record.fields for record in batch.records()), results)
            else:
                added = {key: [result[key] for result in results] for key in results[0]}
                yield Columns(with_result({name: batch.column(name) for name in batch.names}, added))

    def _results(self, given: Sequence[Any]) -> Results:
        group = self._loop.group
        with self._loop.evaluating(self._carried):
            share = given[group.share(len(given), self._size)]
            shares: list[Any] = group.gather(self._predict(share) if share else [])
        results = list(itertools.chain.from_iterable(shares))
        if len(results) != len(given):
            raise InputError(f"the model gave {len(results)} predictions for {len(given)} rows; give one a row")
        if not self._probabilities:  # at once, as the collector of garbage is slow over the dicts of many rows
            return [{key: value for key, value in one.items() if key != "probabilities"} for one in results]
        if "probabilities" not in results[0]:
            raise InputError("this model predicts no class or tags, so there are no probabilities; leave them out")
        return results


def with_result(record: Mapping[str, Any], result: dict[str, Any]) -> dict[str, Any]:
    return {f"input_{key}" if key in _ADDED and key in result else key: v for key, v in record.items()} | result


def results_by_batch(
    encoded: Iterable[tuple[Batch, Sequence[Any]]], size: int, predict: Callable[[Sequence[Any]], Results]
) -> Iterator[tuple[Batch, Results]]:
    """The model gets `size` samples at a time wherever the file's batches end, so that its format changes no bit."""
    waiting, results, left = deque[Batch](), Results(), list[Any]()

    def finished() -> Iterator[tuple[Batch, Results]]:
        while waiting and (count := len(waiting[0])) <= len(results):
            yield waiting.popleft(), results[:count]
            del results[:count]

    mistakes: list[InputError] = []

    def until_a_mistake() -> Iterator[tuple[Batch, Sequence[Any]]]:
        try:
            yield from encoded
        except InputError as error:  # the rows above it still get their results
            mistakes.append(error)

    for batch, samples in until_a_mistake():
        waiting.append(batch)
        start = min(-len(left) % size, len(samples))
        left += samples[:start]
        if len(left) == size:
            results += predict(left)
            left = []
        while start + size <= len(samples):
            results += predict(samples[start : (start := start + size)])
        left += samples[start:]
        yield from finished()
    results += predict(left) if left else []
    yield from finished()
    if mistakes:
        raise mistakes[0]
