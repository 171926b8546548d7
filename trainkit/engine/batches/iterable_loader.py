"""Hands out the batches of an iterable dataset, and finds its place again after a resume."""

import copy
import itertools
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

from torch.utils.data import IterableDataset

from trainkit.engine.batches.datasets import length_of, set_epoch, state_of
from trainkit.engine.batches.loading import Loaded, Splitting, loading, start_workers, worker_loader
from trainkit.engine.batches.sampler import count_batches, no_batch
from trainkit.errors import InputError, counted
from trainkit.notes import note


@dataclass(frozen=True)
class Place:
    """How far one shard is in the epoch. `state` is the dataset's own, if it keeps any."""

    num_batches: int = 0
    done: bool = False
    state: Any = None


class IterableLoader:
    """Each worker reads one shard, and the shards take turns. A dataset without `shard` is one shard.

    Every process reads the whole stream and keeps its share of each batch, so batches do not depend on their number.
    """

    def __init__(self, dataset: Any, splitting: Splitting, seed: int, training: bool) -> None:
        batching = splitting.batching
        if batching.sampler is not None:
            raise InputError("needs an indexable dataset; a stream keeps its own order", "data.sampler")
        num_shards = max(batching.workers, 1) if hasattr(dataset, "shard") else 1
        if training and batching.workers > num_shards:
            note("one worker reads the stream; give the dataset shard(index, count) to use more")
        self.shards = [_Shard(dataset, splitting, seed, training, index, num_shards) for index in range(num_shards)]
        self.workers = batching.workers
        self.epoch = 0
        self.places = [Place()] * num_shards
        length = length_of(dataset)
        self.steps_per_epoch = length and count_batches(length, batching.batch_size, batching.drop_last, training)
        self._batches: dict[int, Iterator[tuple[Loaded, Place]]] = {}
        self._after_read = self.places

    def read(self) -> Loaded:
        if not self._batches:
            self._open()
        turn = min((self.places[i].num_batches, i) for i in self._batches if not self.places[i].done)[1]
        loaded, place = next(self._batches[turn])
        self._after_read = [*self.places[:turn], place, *self.places[turn + 1 :]]
        return replace(loaded, ends_epoch=all(self._after_read[i].done for i in self._batches))

    def advance(self, done: Loaded) -> None:
        self.places = self._after_read
        if done.ends_epoch:
            self.close()
            self.epoch, self.places = self.epoch + 1, [Place(state=place.state) for place in self.places]

    def close(self) -> None:
        self._batches = {}  # dropping a loader ends its worker

    def state_dict(self) -> dict[str, Any]:
        return {"epoch": self.epoch, "shards": [asdict(place) for place in self.places]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if len(state["shards"]) != len(self.shards):
            was = counted(len(state["shards"]), "shard")
            raise InputError(f"cannot change on resume: the stream was read in {was}", "data.workers")
        self.close()
        self.epoch, self.places = state["epoch"], [Place(**place) for place in state["shards"]]
        if behind := sum(place.num_batches for place in self.places if place.state is None and not place.done):
            note(f"the dataset has no state_dict, so its stream is replayed for {behind:,} batches of this epoch")

    def _open(self) -> None:
        readers = {}
        for index, (shard, place) in enumerate(zip(self.shards, self.places, strict=True)):
            if not place.done:
                shard.epoch, shard.start = self.epoch, place
                readers[index] = start_workers(worker_loader(shard, 1)) if self.workers else shard.batches()
        for index, reader in readers.items():
            for first in itertools.islice(reader, 1):  # an empty shard takes no turn
                self._batches[index] = itertools.chain([first], reader)
        if not self._batches:
            raise no_batch(0, 0)


@dataclass(eq=False)
class _Shard(IterableDataset[Any]):
    dataset: Any
    splitting: Splitting
    seed: int
    training: bool
    index: int
    count: int
    epoch: int = 0
    start: Place = Place()

    def __iter__(self) -> Iterator[Any]:
        try:
            yield from self.batches()
        except InputError as error:
            yield error

    def batches(self) -> Iterator[tuple[Loaded, Place]]:
        """Reads one batch ahead, to know the last one when it comes."""
        size, drop_last = self.splitting.batching.batch_size, self.splitting.batching.drop_last
        chunks = self._chunks()
        position, samples, state = next(chunks)
        if 0 < len(samples) < size and drop_last:
            raise no_batch(len(samples), size)
        while samples:
            _, ahead, state_ahead = following = next(chunks)
            if len(ahead) < size and (drop_last or (self.training and len(ahead) == 1)):
                samples, ahead = samples + ([] if drop_last else ahead), []
            if position >= self.start.num_batches:
                with loading(self.seed, "collate", self.epoch, self.index, position):
                    parts = self.splitting.parts(list, samples)
                loaded = Loaded(parts, range(position * size, position * size + len(samples)))
                yield loaded, Place(position + 1, not ahead, state if ahead else state_ahead)
            position, samples, state = following[0], ahead, state_ahead

    def _chunks(self) -> Iterator[tuple[int, list[Any], Any]]:
        """Each batch's position, its samples and the dataset's state after them; past the end, no samples."""
        dataset, start = self.dataset, self.start
        if self.count > 1:
            shard = dataset.shard(self.index, self.count)
            dataset = dataset if shard is None else shard
        # The saved state is from after set_epoch in the middle of an epoch, and from before it between two.
        if start.state is not None and not start.num_batches:
            dataset.load_state_dict(copy.deepcopy(start.state))
        set_epoch(dataset, self.epoch, self.seed)
        if start.state is not None and start.num_batches:
            dataset.load_state_dict(copy.deepcopy(start.state))
        with loading(self.seed, "stream", self.epoch, self.index):
            stream = itertools.chain(iter(dataset))  # stays ended, even if the dataset would start again
        for position in itertools.count(0 if start.state is None else start.num_batches):
            with loading(self.seed, "batch", self.epoch, self.index, position):
                samples = list(itertools.islice(stream, self.splitting.batching.batch_size))
            yield position, samples, state_of(dataset)
