"""The thread in which the model runs, so that the event loop never waits for it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from queue import SimpleQueue
from typing import Generic, TypeVar

Job = TypeVar("Job")


class Worker(Generic[Job]):
    """Calls `work` with all the jobs that are waiting. It never waits for more, so a lone job starts at once."""

    def __init__(self, work: Callable[[list[Job]], None]) -> None:
        self._work, self._queue = work, SimpleQueue[Job | None]()

    def submit(self, job: Job) -> None:
        self._queue.put(job)

    def waiting(self) -> list[Job]:
        """For `work` itself, if it can take on more."""
        jobs = [self._queue.get() for _ in range(self._queue.qsize())]
        if any(job is None for job in jobs):
            self._queue.put(None)
        return [job for job in jobs if job is not None]

    @contextmanager
    def running(self) -> Iterator[None]:
        thread = threading.Thread(target=self._run, name="model")
        thread.start()
        try:
            yield
        finally:
            self._queue.put(None)
            thread.join()

    def _run(self) -> None:
        while (first := self._queue.get()) is not None:
            self._work([first, *self.waiting()])


def num_that_fit(sizes: Sequence[int], most_padded: int) -> int:
    """How many of the first go in one batch, which is padded to its longest. At least one."""
    longest = 0
    for count, size in enumerate(sizes):
        longest = max(longest, size)
        if count and (count + 1) * longest > most_padded:
            return count
    return len(sizes)
