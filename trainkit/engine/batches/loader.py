"""Hands out the batches of an indexable dataset, from any position in an epoch."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

from trainkit.engine.batches.data_loaders import LoaderBatching
from trainkit.engine.batches.datasets import is_indexable, is_tensors, reader_of, set_epoch
from trainkit.engine.batches.iterable_loader import IterableLoader
from trainkit.engine.batches.loading import Loaded, Splitting, has_whole_batches, loading
from trainkit.engine.batches.permutation import Indices
from trainkit.engine.batches.sampler import Order
from trainkit.engine.batches.torch_samplers import IteratedOrder
from trainkit.engine.batches.workers import Workers
from trainkit.engine.devices.group import ALONE, Group
from trainkit.engine.devices.randomness import isolated
from trainkit.engine.options import Batching
from trainkit.registry import is_built_in

Job = tuple[int, int, Indices, bool]  # epoch, position, indices, whether it ends the epoch


def make_loader(
    dataset: Any,
    batching: Batching,
    seed: int,
    micro_batch_size: int | None = None,
    training: bool = True,
    group: Group = ALONE,
) -> "Loader":
    """`read` gives the batch at the position, and `advance` moves on once that batch is done."""
    join_last = training and not isinstance(batching, LoaderBatching)  # a schedule may count on `len(loader)`
    splitting = Splitting(batching, micro_batch_size, group, join_last)
    return (
        IndexedLoader(dataset, splitting, seed)
        if is_indexable(dataset)
        else IterableLoader(dataset, splitting, seed, training)
    )


class IndexedLoader:
    def __init__(self, dataset: Any, splitting: Splitting, seed: int) -> None:
        self.source, batching = _Source(dataset, splitting, seed), splitting.batching
        self.epoch = self.position = 0
        set_epoch(dataset, 0, seed)
        self.order: Order | IteratedOrder
        if batching.is_iterated:
            self.order = IteratedOrder(dataset, batching, seed, splitting.join_last, splitting.group)
        else:
            self.order = Order(dataset, batching, seed, splitting.join_last)
        self.steps_per_epoch = self.order.steps_per_epoch
        self._workers = Workers(self.source, batching.workers, batching)
        self._batches: Iterator[Loaded] | None = None

    def read(self) -> Loaded:
        self._batches = self._batches or self._open()
        return next(self._batches)

    def advance(self, done: Loaded) -> None:
        self.position += 1
        if done.ends_epoch:
            self.epoch, self.position, self._batches = self.epoch + 1, 0, None

    def rewind(self) -> None:
        """To the start of the first epoch, with the same workers."""
        self.epoch, self.position, self._batches = 0, 0, None

    def close(self) -> None:
        self._batches = None
        self._workers.close()

    def state_dict(self) -> dict[str, Any]:
        # A failure in an epoch's first step leaves its order drawn, and a resume draws it again.
        is_drawn = self._batches is not None and not self.position
        return {"epoch": self.epoch, "position": self.position} | self.order.state_dict(is_drawn)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.close()
        self.epoch, self.position = state["epoch"], state["position"]
        self.order.load_state_dict(state)

    def _open(self) -> Iterator[Loaded]:
        source, epoch = self.source, self.epoch
        set_epoch(source.dataset, epoch, source.seed)
        batches = enumerate(self.order.batches(epoch, self.position), self.position)
        jobs = ((epoch, position, indices, is_last) for position, (indices, is_last) in batches)
        return self._workers.results(jobs) if source.batching.workers else map(source.load, jobs)


Loader = IndexedLoader | IterableLoader


class _Source:
    """Loads one batch. Workers hold a copy."""

    def __init__(self, dataset: Any, splitting: Splitting, seed: int) -> None:
        self.dataset, self.splitting, self.seed = dataset, splitting, seed
        self.batching, rank = splitting.batching, splitting.group.rank
        self._is_whole = has_whole_batches(self.batching)
        self._process = ("process", rank) if rank and not self._is_whole else ()
        self._read = reader_of(dataset)
        collate = self.batching.collate
        self._may_draw = not is_tensors(dataset) or collate is not None or self._is_whole
        # Built-in loading adds nothing up, and a change in the number of threads empties torch's cache of kernels.
        self._apart = isolated if is_built_in(dataset) and is_built_in(collate or self) else loading
        self._worker_epoch: int | None = None

    def load(self, job: Job) -> Loaded:
        epoch, position, indices, ends_epoch = job
        with self._apart(self.seed, "batch", epoch, position, *self._process) if self._may_draw else nullcontext():
            if self._is_whole:
                index = int(indices[0]) if self.batching.batch_sampler is None else indices.tolist()
                return self.splitting.whole(self.dataset[index], ends_epoch)
            return Loaded(self.splitting.parts(self._read, indices), indices, ends_epoch)

    def work(self, job: Job) -> Loaded:
        if job[0] != self._worker_epoch:
            self._worker_epoch = job[0]
            set_epoch(self.dataset, job[0], self.seed)
        return self.load(job)
