"""Processes that load batches. They outlive a signal to the whole process group, and nothing else."""

import itertools
import multiprocessing
import os
import pickle
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing import connection, util
from multiprocessing.process import BaseProcess
from multiprocessing.reduction import ForkingPickler
from typing import Any, Protocol

import torch
from torch.utils.data import DataLoader, get_worker_info

from trainkit.engine.batches.data_loaders import LoaderBatching
from trainkit.engine.options import Batching
from trainkit.errors import InputError
from trainkit.files.modules import ImportedFiles
from trainkit.signals import blocked_in_new_processes, stay_blocked
from trainkit.system import start_methods

_GRACE_SECONDS = 1.0  # for a worker to finish the batch in hand


class Source(Protocol):
    """Each worker holds a copy."""

    dataset: Any

    def work(self, job: Any, /) -> Any: ...


class Workers:
    """They start with the first jobs, and last until `close`.

    They block stop signals, so that the run can finish its step and save. That includes the SIGTERM with which torch
    and `multiprocessing` end a worker before they wait for it, so ending them is this class's job, also at exit.
    """

    def __init__(self, source: Source, count: int, batching: Batching) -> None:
        self._source, self._count, self._jobs = source, count, _Jobs()
        can_fork = sys.platform == "linux" and "fork" in start_methods()
        self._method = batching.start_method or ("fork" if can_fork else "spawn")
        if self._method not in start_methods():
            raise InputError(f"this system has no {self._method}; use spawn", "data.start_method")
        self._init = batching.worker_init_fn if isinstance(batching, LoaderBatching) else None
        self._running: _Running | None = None

    def results(self, jobs: Iterator[Any]) -> Iterator[Any]:
        """In the order of the jobs. What is left of earlier ones is dropped."""
        self._jobs.pending = jobs
        if self._running:
            self._running.restart()
        else:
            self._start()
        return (self._next() for _ in itertools.count())  # the caller knows which result is the last

    def close(self) -> None:
        if self._running:
            self._running = None
            self._end()

    def _start(self) -> None:
        context = multiprocessing.get_context(method := self._method)
        stopped, stop = context.Pipe(duplex=False)
        self._running = running = _Running(stop, stopped, [])
        self._end = util.Finalize(self, running.end, exitpriority=100)
        others = set(multiprocessing.active_children())
        try:
            with blocked_in_new_processes(method):
                source = _InWorker(ImportedFiles(), self._source, self._init, stopped)
                running.start(source, self._jobs, self._count, context)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            if method == "fork":
                raise
            fix = "define the dataset and `collate` at the top level of a file, with no lambda or open file, or set 0"
            problem = f"workers that start by {method} get a pickled copy of the data ({error}); {fix}"
            raise InputError(problem, "data.workers") from None
        finally:
            running.processes += set(multiprocessing.active_children()) - others

    def _next(self) -> Any:
        assert self._running
        try:
            if isinstance(result := next(self._running.results), InputError):
                raise result
        except BaseException as error:
            traceback.clear_frames(error.__traceback__)  # they hold torch's iterator, and so its workers
            self.close()
            raise
        return result


@dataclass
class _Running:
    stop: Any
    stopped: Any
    processes: list[BaseProcess]
    loader: Any = None
    results: Any = None

    def start(self, source: Any, jobs: Any, count: int, context: Any) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "This DataLoader will create|Got pickle error")
            self.loader = DataLoader(
                source,
                batch_size=None,
                sampler=jobs,
                collate_fn=_Pickled,
                num_workers=count,
                persistent_workers=True,
                worker_init_fn=_begin,
                generator=torch.Generator(),  # without one, starting draws from the global generator
                multiprocessing_context=context,
            )
            self.results = iter(self.loader)

    def restart(self) -> None:
        self.results = iter(self.loader)

    def end(self) -> None:
        self.stop.send(None)
        self.loader = self.results = None  # torch asks the workers to end, and waits
        for process in self.processes:
            process.join(2 * _GRACE_SECONDS)
            process.kill()
            process.join()
        self.stop.close()
        self.stopped.close()


class _Jobs:
    """A DataLoader's sampler is fixed when it is built; this one is refilled."""

    pending: Iterator[Any]

    def __iter__(self) -> Iterator[Any]:
        return self.pending


@dataclass
class _InWorker:
    files: ImportedFiles  # first, since the source's classes may be in them
    source: Source
    init: Callable[[int], None] | None
    stopped: Any

    def __getitem__(self, job: Any) -> Any:
        try:
            return self.source.work(job)
        except InputError as error:  # torch would wrap it in the text of a traceback
            return error


class _Pickled:
    """torch pickles in a thread whose errors are only printed, and the run would wait for that batch for ever."""

    def __init__(self, result: Any) -> None:
        self.data = bytes(ForkingPickler.dumps(result))

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self.data,)


def _begin(number: int) -> None:
    info: Any = get_worker_info()
    own: _InWorker = info.dataset
    stay_blocked()
    threading.Thread(target=_end_when_told, args=(own.stopped,), daemon=True).start()
    object.__setattr__(info, "dataset", own.source.dataset)  # where the user's code looks for its copy
    if own.init:
        own.init(number)


def _end_when_told(stopped: Any) -> None:
    """Or when the run's process is gone, even in the middle of a sample that never comes."""
    parent: Any = multiprocessing.parent_process()
    connection.wait([stopped, parent.sentinel])
    time.sleep(_GRACE_SECONDS)
    os._exit(0)
