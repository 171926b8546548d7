"""Loading that gives the same bits in this process and in a worker."""

import signal
import sys
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.utils.data import DataLoader

from trainkit.engine.batches.batch import Batch, collate, micro_slices, split_target
from trainkit.engine.devices.group import ALONE, Group
from trainkit.engine.devices.randomness import isolated
from trainkit.engine.options import Batching
from trainkit.errors import InputError
from trainkit.signals import STOP_SIGNALS


@dataclass(slots=True)
class Loaded:
    """The batch of one step."""

    parts: list[Batch]  # this process's share, in micro-batches
    indices: Collection[int]  # the whole batch's places in the dataset, or in the stream's epoch
    ends_epoch: bool = False

    @property
    def size(self) -> int:
        return len(self.indices)


@contextmanager
def loading(*place: int | str) -> Iterator[None]:
    """Seeded by its place in the run, and on one thread as in a worker: a sum's bits depend on the count."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with isolated(*place):
            yield
    finally:
        torch.set_num_threads(threads)


def collate_parts(samples: Sequence[Any], batching: Batching, micro_batch_size: int | None) -> list[Batch]:
    """Each micro-batch is collated alone, so any `collate` works and pads no more than it must."""
    parts = [samples[part] for part in micro_slices(len(samples), micro_batch_size)] if micro_batch_size else [samples]
    own = batching.collate
    return [split_target(own(list(part)) if own else collate(part), batching.target, len(part)) for part in parts]


@dataclass(frozen=True)
class Splitting:
    """How a batch is split: among processes, and each one's share into micro-batches."""

    batching: Batching
    micro_batch_size: int | None = None
    group: Group = ALONE

    def parts(self, read: Callable[[Any], Sequence[Any]], items: Any) -> list[Batch]:
        """`items` stand for the whole batch, and `read` gives the samples of a slice of them."""
        batching, most, group = self.batching, self.micro_batch_size, self.group
        own = items if group.size == 1 else items[group.share(len(items), batching.batch_size)]
        parts = collate_parts(read(own), batching, most) if len(own) else []
        if group.is_sharded:  # all must run the model as often as the first does
            largest = replace(group, rank=0).share(len(items), batching.batch_size).stop
            while len(parts) < len(micro_slices(largest, most)):
                parts.append(replace(collate_parts(read(items[: min(most or 2, 2)]), batching, None)[0], size=0))
        return parts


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
