"""Predictions for a file that a task encodes many rows at a time."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from trainkit.data.readers.tables.batch import Batch

Results = list[dict[str, Any]]


def results_by_batch(
    encoded: Iterable[tuple[Batch, Sequence[Any]]], size: int, predict: Callable[[Sequence[Any]], Results]
) -> Iterator[tuple[Batch, Results]]:
    """The model gets `size` samples at a time wherever the file's batches end, so that its format changes no bit."""
    waiting, results, left = deque[Batch](), Results(), list[Any]()

    def finished() -> Iterator[tuple[Batch, Results]]:
        while waiting and (count := len(waiting[0])) <= len(results):
            yield waiting.popleft(), results[:count]
            del results[:count]

    for batch, samples in encoded:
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
