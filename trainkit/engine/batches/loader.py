"""Hands out the batches of an indexable dataset, from any position in an epoch."""

from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch.utils.data import DataLoader

from trainkit.engine.batches.datasets import is_indexable, is_tensors, reader_of, set_epoch, state_kept, state_of
from trainkit.engine.batches.iterable_loader import IterableLoader
from trainkit.engine.batches.loading import Loaded, Splitting, loading, start_workers, worker_loader
from trainkit.engine.batches.sampler import Balanced, BatchSampler, sample_epoch
from trainkit.engine.devices.group import ALONE, Group
from trainkit.engine.devices.randomness import isolated
from trainkit.engine.options import Batching
from trainkit.errors import InputError
from trainkit.registry import is_built_in

Job = tuple[int, int, NDArray[np.int64], bool]  # epoch, position, indices, whether it ends the epoch


def make_loader(
    dataset: Any,
    batching: Batching,
    seed: int,
    micro_batch_size: int | None = None,
    training: bool = True,
    group: Group = ALONE,
) -> "IndexedLoader | IterableLoader":
    """`read` gives the batch at the position, and `advance` moves on once that batch is done."""
    loader = IndexedLoader if is_indexable(dataset) else IterableLoader
    return loader(dataset, Splitting(batching, micro_batch_size, group), seed, training)


class IndexedLoader:
    def __init__(self, dataset: Any, splitting: Splitting, seed: int, training: bool) -> None:
        self.source, batching = _Source(dataset, splitting, seed, training), splitting.batching
        self.sampler: Any = Balanced(batching.target) if batching.sampler == "balanced" else batching.sampler
        self.epoch = self.position = 0
        with state_kept(self.sampler):
            self.steps_per_epoch: int | None = self._batch_sampler().num_batches
        self._sampler_at_start: Any = None
        self._jobs = _Jobs()
        self._loader: DataLoader[Any] | None = None
        self._batches: Iterator[Loaded] | None = None

    def read(self) -> Loaded:
        self._batches = self._batches or self._open()
        return next(self._batches)

    def advance(self, done: Loaded) -> None:
        self.position += 1
        if done.ends_epoch:
            self.epoch, self.position, self._batches = self.epoch + 1, 0, None

    def close(self) -> None:
        self._batches = self._loader = None  # dropping a loader ends its workers

    def state_dict(self) -> dict[str, Any]:
        # A failure in an epoch's first step leaves its order drawn, and a resume draws it again.
        is_drawn = self._batches is not None and not self.position
        samplers = [self._sampler_at_start, self._sampler_at_start if is_drawn else state_of(self.sampler)]
        return {"epoch": self.epoch, "position": self.position, "sampler": samplers}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.close()
        self.epoch, self.position = state["epoch"], state["position"]
        self._sampler_at_start, now = state["sampler"]
        if now is not None:
            self.sampler.load_state_dict(now)

    def _batch_sampler(self) -> BatchSampler:
        source = self.source
        set_epoch(source.dataset, self.epoch, source.seed)
        return sample_epoch(source.dataset, source.batching, self.sampler, source.seed, self.epoch, source.training)

    def _open(self) -> Iterator[Loaded]:
        if self.position and self._sampler_at_start is not None:
            with state_kept(self.sampler):  # the order comes from the sampler as it was when the epoch began
                self.sampler.load_state_dict(self._sampler_at_start)
                batch_sampler = self._batch_sampler()
        else:
            self._sampler_at_start = state_of(self.sampler)
            batch_sampler = self._batch_sampler()
        epoch, last = self.epoch, batch_sampler.num_batches - 1
        jobs = ((epoch, at, batch_sampler.indices(at), at == last) for at in range(self.position, last + 1))
        workers = self.source.batching.workers
        if not workers:
            return map(self.source.load, jobs)
        self._jobs.pending = jobs
        if self._loader is None:
            self._loader = worker_loader(self.source, workers, sampler=self._jobs, persistent_workers=True)
        return start_workers(self._loader)


class _Source:
    """Loads one batch. Workers hold a copy."""

    def __init__(self, dataset: Any, splitting: Splitting, seed: int, training: bool) -> None:
        self.dataset, self.splitting, self.seed, self.training = dataset, splitting, seed, training
        self.batching, rank = splitting.batching, splitting.group.rank
        self._process = ("process", rank) if rank else ()
        self._read = reader_of(dataset)
        collate = self.batching.collate
        self._may_draw = not is_tensors(dataset) or collate is not None
        # Built-in loading adds nothing up, and a change in the number of threads empties torch's cache of kernels.
        self._apart = isolated if is_built_in(dataset) and is_built_in(collate or self) else loading
        self._worker_epoch: int | None = None

    def load(self, job: Job) -> Loaded:
        epoch, position, indices, ends_epoch = job
        with self._apart(self.seed, "batch", epoch, position, *self._process) if self._may_draw else nullcontext():
            return Loaded(self.splitting.parts(self._read, indices), indices, ends_epoch)

    def __getitem__(self, job: Job) -> Loaded | InputError:
        if job[0] != self._worker_epoch:
            self._worker_epoch = job[0]
            set_epoch(self.dataset, job[0], self.seed)
        try:
            return self.load(job)
        except InputError as error:
            return error


class _Jobs:
    """A loader's sampler is fixed when it is built; this one is refilled each epoch."""

    pending: Iterator[Job]

    def __iter__(self) -> Iterator[Job]:
        return self.pending
