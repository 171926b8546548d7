"""Loading that gives the same bits in this process and in a worker."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch

from trainkit.engine.batches.batch import (
    Batch,
    Stacked,
    as_samples,
    check_divisible,
    collate,
    micro_slices,
    split_target,
)
from trainkit.engine.batches.data_loaders import LoaderBatching
from trainkit.engine.devices.group import ALONE, Group
from trainkit.engine.devices.randomness import isolated
from trainkit.engine.options import Batching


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
    join_last: bool = False  # a last batch of one sample joins the one before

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

    def whole(self, item: Any, ends_epoch: bool = False) -> Loaded:
        """For an item of the dataset that is a batch already."""
        samples = _samples_in(item, self.batching)
        if self.group.size > 1 or len(samples) > (self.micro_batch_size or len(samples)):
            check_divisible(samples, "trainer.micro_batch_size" if self.micro_batch_size else "trainer.processes")
        return Loaded(self.parts(lambda share: share, samples), range(len(samples)), ends_epoch)


def has_whole_batches(batching: Batching) -> bool:
    return type(batching) is LoaderBatching and batching.convert is not None


def single_samples(items: Iterable[Any], batching: Batching) -> Iterator[Any]:
    """The items of a dataset, or where each is a whole batch, the samples of the first."""
    return iter(_samples_in(next(iter(items)), batching) if has_whole_batches(batching) else items)


def _samples_in(item: Any, batching: Any) -> Stacked:
    return as_samples(batching.convert(item))
