"""Has a model write for many requests: those that arrive together as one batch, and a few batches in turn."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal

from trainkit.engine.scoring.eval_loop import EvalLoop
from trainkit.generation.continuation import Begin
from trainkit.generation.decoding import Decoding, Prompt, stream
from trainkit.generation.task import PROMPTS_AT_ONCE, Generates
from trainkit.inference.rows import with_result
from trainkit.workflows.serve.limits import BadRowError
from trainkit.workflows.serve.rows import Row
from trainkit.workflows.serve.worker import Worker, num_that_fit

_BATCHES_AT_ONCE = 4  # each holds its keys and values
_SECONDS_BETWEEN_BATCHES = 0.25  # while the model is busy anyway, so that the next one can fill up
_PADDED_TOKENS = 16_384


class Writing:
    """One text. The model's thread adds its tokens, and the event loop follows them."""

    def __init__(self, prompt: Prompt, decoding: Decoding, most_tokens: int) -> None:
        """Texts of equal `decoding` can share a batch, whatever their `most_tokens`."""
        self.prompt, self.decoding, self.most_tokens = prompt, decoding, most_tokens
        self.tokens: list[int] = []
        self.ending: Literal["stop", "length", "left"] | Exception | None = None
        self._loop, self._changed = asyncio.get_running_loop(), asyncio.Event()

    def add(self, token: int) -> None:
        if token in self.decoding.stops:
            self.end("stop")
        elif not self.ending:
            self.tokens.append(token)
            self.end("length" if len(self.tokens) >= self.most_tokens else None)

    def end(self, ending: Literal["stop", "length", "left"] | Exception | None) -> None:
        if ending and not self.ending:
            self.ending = ending
        self._loop.call_soon_threadsafe(self._changed.set)

    def close(self) -> None:
        """Nobody reads on, so the model drops it at its next token."""
        self.end("left")

    async def progress(self) -> AsyncIterator[tuple[list[int], bool]]:
        """All tokens so far, and whether that is the end. A slow reader gets fewer of these, and holds up nothing."""
        is_done = False
        while not is_done:
            await self._changed.wait()
            self._changed.clear()
            if isinstance(self.ending, Exception):
                raise self.ending
            is_done = self.ending is not None  # before the tokens are read, so that none is missed
            yield list(self.tokens), is_done


class Writer:
    def __init__(self, task: Generates, begin: Begin, loop: EvalLoop, count_batch: Callable[[int], None]) -> None:
        self.task, self.decoding = task, task.decoding()
        self._begin, self._eval_loop, self._count_batch = begin, loop, count_batch
        self._batch_size = loop.batching.eval_batch_size or PROMPTS_AT_ONCE
        self._tokenizing = ThreadPoolExecutor(1)  # a chat template counts its steps, so it renders one text at a time
        self.worker = Worker(self._work)

    async def prompts(self, rows: Sequence[Row]) -> list[Prompt]:
        prompts = []
        for index, row in enumerate(rows):
            try:
                prompts.append(
                    await asyncio.wrap_future(self._tokenizing.submit(self.task.prompt, row.record, "a record"))
                )
            except Exception as error:
                raise BadRowError(index, error) from None
        return prompts

    async def predict(self, rows: Sequence[Row]) -> list[dict[str, Any]]:
        prompts, texts = await self.prompts(rows), list[str]()
        while turn := prompts[len(texts) : len(texts) + self._batch_size]:
            writings = [Writing(prompt, self.decoding, self.decoding.max_new_tokens) for prompt in turn]
            self.worker.submit(writings)
            try:
                for writing in writings:
                    async for tokens, is_done in writing.progress():
                        texts += [self.task.text(writing.prompt.tokens, tokens)] if is_done else []
            finally:
                for writing in writings:
                    writing.close()
        return [with_result(row.record, {"prediction": text}) for row, text in zip(rows, texts, strict=True)]

    def _work(self, jobs: list[list[Writing]]) -> None:
        """Until nothing is left to write."""
        waiting, batches = [one for job in jobs for one in job], list[Iterator[None]]()
        next_start = 0.0
        with self._eval_loop.evaluating(), self._eval_loop.precision.autocast():
            while waiting or batches:
                has_room = len(batches) < _BATCHES_AT_ONCE and time.monotonic() >= next_start
                if waiting and (has_room or not batches):
                    batch, next_start = self._next_batch(waiting), time.monotonic() + _SECONDS_BETWEEN_BATCHES
                    batches.append(self._steps(batch))
                    waiting = [one for one in waiting if one not in batch]
                batches = [steps for steps in batches if next(steps, "done") is None]
                waiting += [one for job in self.worker.waiting() for one in job]
                waiting = [one for one in waiting if not one.ending]

    def _next_batch(self, waiting: list[Writing]) -> list[Writing]:
        alike = [one for one in waiting if one.decoding == waiting[0].decoding][: self._batch_size]
        return alike[: num_that_fit([len(one.prompt.tokens) for one in alike], _PADDED_TOKENS)]

    def _steps(self, batch: list[Writing]) -> Iterator[None]:
        """Pauses after each step of the model."""
        self._count_batch(len(batch))
        prompts, decoding = [one.prompt for one in batch], batch[0].decoding
        try:
            for place, token in stream(self._begin, prompts, decoding, lambda place: not batch[place].ending):
                batch[place].add(token)
                if all(one.ending for one in batch[place + 1 :]):
                    yield
        except Exception as error:
            for one in batch:
                one.end(error)
        for one in batch:
            one.end("length")
