"""Joins the rows of requests that arrive together into one call of `predict`."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from trainkit.inference.trained import Trained, parts_of_trained
from trainkit.workflows.serve.limits import BadRowError
from trainkit.workflows.serve.rows import Row
from trainkit.workflows.serve.worker import Worker, num_that_fit

Result = dict[str, Any]

_ROWS_A_TURN = 256  # of one request, so that a long one does not hold up the others
_PADDED_CHARACTERS = 500_000


@dataclass(slots=True)
class _Job:
    rows: Sequence[Row]
    probabilities: bool
    done: "asyncio.Future[list[Result | Exception]]"


class Predictor:
    def __init__(self, trained: Trained, count_batch: Callable[[int], None]) -> None:
        self._trained, self._count_batch = trained, count_batch
        self._carries_state = bool(parts_of_trained(trained).eval_loop.objective.carried_slots)
        self.worker = Worker(self._work)

    async def predict(self, rows: Sequence[Row], probabilities: bool) -> list[Result]:
        """Raises `BadRowError` for the first row that fails."""
        results: list[Result] = []
        while len(results) < len(rows):
            turn = rows if self._carries_state else rows[len(results) : len(results) + _ROWS_A_TURN]
            self.worker.submit(job := _Job(turn, probabilities, asyncio.get_running_loop().create_future()))
            for result in await job.done:
                if isinstance(result, Exception):
                    raise BadRowError(len(results), result)
                results.append(result)
        return results

    def _work(self, jobs: list[_Job]) -> None:
        """Where a model carries state, a row goes on from those before it, so each request is a call of its own."""
        if self._carries_state:
            for job in jobs:
                job.done.get_loop().call_soon_threadsafe(_deliver, [job], self._in_one_call(job))
            return
        for probabilities in (False, True):
            if alike := [job for job in jobs if job.probabilities == probabilities]:
                rows, results = [row for job in alike for row in job.rows], list[Result | Exception]()
                while rest := rows[len(results) : len(results) + _ROWS_A_TURN]:
                    count = num_that_fit([row.size for row in rest], _PADDED_CHARACTERS)
                    results += self._each(rest[:count], probabilities)
                alike[0].done.get_loop().call_soon_threadsafe(_deliver, alike, results)

    def _each(self, rows: Sequence[Row], probabilities: bool) -> list[Result | Exception]:
        """A result or an error for each row. A batch that fails is halved until the rows at fault are alone."""
        try:
            return self._predict(rows, probabilities)
        except Exception as error:
            if len(rows) == 1:
                return [error]
        half = len(rows) // 2
        return self._each(rows[:half], probabilities) + self._each(rows[half:], probabilities)

    def _in_one_call(self, job: _Job) -> list[Result | Exception]:
        try:
            return self._predict(job.rows, job.probabilities)
        except Exception as error:
            apart = self._each(job.rows, job.probabilities)  # only to find the row
            return apart if any(isinstance(result, Exception) for result in apart) else [error]

    def _predict(self, rows: Sequence[Row], probabilities: bool) -> list[Result | Exception]:
        results: list[Result | Exception] = self._trained.predict(
            [row.record for row in rows], probabilities=probabilities
        )
        self._count_batch(len(rows))
        return results


def _deliver(jobs: list[_Job], results: list[Result | Exception]) -> None:
    end = 0
    for job in jobs:
        own = results[end : (end := end + len(job.rows))]
        if not job.done.cancelled():
            job.done.set_result(own)
