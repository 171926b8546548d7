"""Loading that gives the same bits in this process and in a worker."""

import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils.data import DataLoader

from trainkit.engine.batch import Batch, collate, micro_slices, split_target
from trainkit.engine.options import Batching
from trainkit.engine.randomness import isolated
from trainkit.engine.signals import STOP_SIGNALS
from trainkit.errors import InputError


@dataclass(frozen=True)
class Loaded:
    """The batch of one step, in micro-batches."""

    parts: list[Batch]
    indices: Sequence[int]  # places in the dataset, or in the stream's epoch
    ends_epoch: bool = False

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)


@contextmanager
def loading(*place: int | str) -> Iterator[None]:
    """Seeded by its place in the plan, and on one thread as in a worker: a sum's bits depend on the count."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with isolated(*place):
            yield
    finally:
        torch.set_num_threads(threads)


def collate_parts(samples: list[Any], batching: Batching, micro_batch_size: int | None) -> list[Batch]:
    """Each micro-batch is collated alone, so any `collate` works and pads no more than it must."""
    join = batching.collate or collate
    return [
        split_target(join(samples[part]), batching.target, part.stop - part.start)
        for part in micro_slices(len(samples), micro_batch_size)
    ]


def worker_loader(source: Any, workers: int, **options: Any) -> DataLoader[Any]:
    """A loader over a source whose items are whole batches, or the InputError that loading one raised."""
    with _no_advice_on_worker_count():
        return DataLoader(
            source,
            batch_size=None,
            collate_fn=_as_it_is,
            num_workers=workers,
            generator=torch.Generator(),  # without one, starting draws from the global generator
            multiprocessing_context="fork" if sys.platform == "linux" else None,
            **options,
        )


def start_workers(loader: DataLoader[Any]) -> Iterator[Any]:
    """Workers inherit blocked stop signals, so that they outlive one sent to the whole process group."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        with _no_advice_on_worker_count():
            return map(_raise_if_error, iter(loader))
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def _no_advice_on_worker_count() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "This DataLoader will create")
        yield


def _as_it_is(item: Any) -> Any:
    return item


def _raise_if_error(item: Any) -> Any:
    """torch would wrap the error in the text of a traceback."""
    if isinstance(item, InputError):
        raise item
    return item
