"""Hands out the batches of an iterable dataset, and finds its place again after a resume."""

import copy
import itertools
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

from trainkit.engine.batches.datasets import length_of, set_epoch, state_of
from trainkit.engine.batches.loading import Loaded, Splitting, has_whole_batches, loading
from trainkit.engine.batches.sampler import count_batches, no_batch
from trainkit.engine.batches.streams import HuggingFaceStream, adapted, checksum
from trainkit.engine.batches.torch_samplers import GENERATORS
from trainkit.engine.batches.workers import Workers
from trainkit.engine.protocols import attributes_of, has_state
from trainkit.errors import InputError, counted
from trainkit.notes import note

_GIVE_STATE = "give it a state_dict and load_state_dict that hold all its state"


@dataclass(frozen=True)
class Place:
    """How far one shard is in the epoch. `state` is the dataset's own, if it keeps any."""

    num_batches: int = 0
    done: bool = False
    state: Any = None
    checksum: int | None = None  # of the sample that comes next


Read = tuple[Loaded, int | None, Place]  # a batch, the checksum of its first sample, and the place after it


class IterableLoader:
    """Each worker reads one shard, and the shards take turns. A dataset without `shard` is one shard.

    Every process reads the whole stream and keeps its share of each batch, so batches do not depend on their number.
    """

    def __init__(self, dataset: Any, splitting: Splitting, seed: int, training: bool) -> None:
        batching, stream = splitting.batching, adapted(dataset)
        for name in ("sampler", "batch_sampler", "batch_tokens"):
            if getattr(batching, name) is not None:
                raise InputError("needs an indexable dataset; a stream keeps its own order", f"data.{name}")
        self.stream, self.training, self.workers = stream, training, batching.workers
        count = max(batching.workers, 1) if hasattr(stream, "shard") else 1
        if isinstance(stream, HuggingFaceStream):
            count = min(count, stream.num_shards)
        self.shards = [_Shard(stream, splitting, seed, training, index, count) for index in range(count)]
        self.epoch = 0
        self.places = [Place()] * count
        length = length_of(dataset)
        self.steps_per_epoch = length and count_batches(
            length, batching.batch_size, batching.drop_last, splitting.join_last
        )
        self._workers = [Workers(shard, 1, batching) for shard in self.shards]
        self._batches: dict[int, Iterator[Read]] = {}
        self._after_read = self.places
        self._has_notes = training

    def read(self) -> Loaded:
        if not self._batches:
            self._open()
        turn = min((self.places[i].num_batches, i) for i in self._batches if not self.places[i].done)[1]
        loaded, _, place = next(self._batches[turn])
        self._after_read = [*self.places[:turn], place, *self.places[turn + 1 :]]
        return replace(loaded, ends_epoch=all(self._after_read[i].done for i in self._batches))

    def advance(self, done: Loaded) -> None:
        self.places = self._after_read
        if done.ends_epoch:
            self.close()  # the next epoch starts from a new copy of the dataset, as it would after a resume
            self.epoch, self.places = self.epoch + 1, [Place(state=place.state) for place in self.places]

    def rewind(self) -> None:
        """To the start of the first epoch, with the same workers."""
        self.epoch, self.places, self._batches = 0, [Place()] * len(self.shards), {}

    def close(self) -> None:
        self._batches = {}
        for workers in self._workers:
            workers.close()

    def state_dict(self) -> dict[str, Any]:
        return {"epoch": self.epoch, "shards": [asdict(place) for place in self.places]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if len(state["shards"]) != len(self.shards):
            was = counted(len(state["shards"]), "shard")
            raise InputError(f"cannot change on resume: the stream was read in {was}", "data.workers")
        self.close()
        self.epoch, self.places = state["epoch"], [Place(**place) for place in state["shards"]]
        if not has_state(self.stream):
            self.places = [replace(place, state=None) for place in self.places]
        if behind := sum(place.num_batches for place in self.places if place.state is None and not place.done):
            is_hugging_face = isinstance(self.stream, HuggingFaceStream)
            lack = "a shuffle buffer that its state leaves out" if is_hugging_face else "no state_dict"
            note(f"the dataset has {lack}, so its stream is replayed for {behind:,} batches of this epoch")

    def _open(self) -> None:
        if self._has_notes:
            self._give_notes()
        readers = {index: self._reader(index) for index, place in enumerate(self.places) if not place.done}
        found: dict[int, int | None] = {}
        for index, reader in readers.items():
            for first in itertools.islice(reader, 1):  # an empty shard takes no turn
                self._batches[index], found[index] = itertools.chain([first], reader), first[1]
        if any(self.places[index].checksum not in (None, found.get(index)) for index in readers):
            note(f"the stream does not go on with the sample that was next, so this resume is not exact; {_GIVE_STATE}")
        if not self._batches:
            raise no_batch(0, 0)

    def _reader(self, index: int) -> Iterator[Read]:
        start = (self.epoch, self.places[index])
        if not self.workers:
            return self.shards[index].batches(*start)
        return itertools.takewhile(bool, self._workers[index].results(itertools.chain([start], itertools.repeat(()))))

    def _give_notes(self) -> None:
        self._has_notes, stream = False, self.stream
        if self.workers > len(self.shards) and isinstance(stream, HuggingFaceStream):
            note(f"the stream has {counted(len(self.shards), 'shard')}, so no more workers than that read it")
        elif self.workers > len(self.shards):
            note("one worker reads the stream; give the dataset shard(index, count) to use more")
        if not has_state(stream) and any(isinstance(value, GENERATORS) for value in attributes_of(stream).values()):
            note(f"the stream holds a random generator that is not saved, so a resume may not be exact; {_GIVE_STATE}")


class _Shard:
    def __init__(self, dataset: Any, splitting: Splitting, seed: int, training: bool, index: int, count: int) -> None:
        self.dataset, self.splitting, self.seed, self.training = dataset, splitting, seed, training
        self.index, self.count = index, count
        self._batches: Iterator[Read] | None = None  # in a worker
        self._first_state: Any = None

    def work(self, start: tuple[int, Place] | tuple[()]) -> Read | None:
        """In a worker: the next batch, or with an epoch and a place the first from there. None after the last."""
        if start:
            if self._batches is None:
                shard = self.dataset.shard(self.index, self.count) if self.count > 1 else None
                self.dataset = self.dataset if shard is None else shard
                is_kept = not self.training and not isinstance(self.dataset, HuggingFaceStream)
                self._first_state = state_of(self.dataset) if is_kept else None
            elif self._first_state is not None:  # each validation starts where the first did
                self.dataset.load_state_dict(copy.deepcopy(self._first_state))
            self._batches = self.batches(*start)
        return next(self._batches or iter(()), None)

    def batches(self, epoch: int, start: Place) -> Iterator[Read]:
        """Reads one batch ahead, to know the last one when it comes."""
        splitting = self.splitting
        size, drop_last = splitting.batching.batch_size, splitting.batching.drop_last
        chunks = self._chunks(epoch, start)
        position, samples, state, first = next(chunks)
        if 0 < len(samples) < size and drop_last:
            raise no_batch(len(samples), size)
        while samples:
            _, ahead, state_ahead, first_ahead = next(chunks)
            if len(ahead) < size and (drop_last or (splitting.join_last and len(ahead) == 1)):
                samples, ahead = samples + ([] if drop_last else ahead), []
            if position >= start.num_batches:
                with loading(self.seed, "collate", epoch, self.index, position):
                    if has_whole_batches(splitting.batching):
                        loaded = splitting.whole(samples[0])
                    else:
                        places = range(position * size, position * size + len(samples))
                        loaded = Loaded(splitting.parts(list, samples), places)
                after = (
                    Place(position + 1, False, state, first_ahead) if ahead else Place(position + 1, True, state_ahead)
                )
                yield loaded, first, after
            position, samples, state, first = position + 1, ahead, state_ahead, first_ahead

    def _chunks(self, epoch: int, start: Place) -> Iterator[tuple[int, list[Any], Any, int | None]]:
        """Each batch's position, samples, the dataset's state after them and a checksum; past the end, no samples."""
        dataset = self.dataset
        # The saved state is from after set_epoch in the middle of an epoch, and from before it between two.
        if start.state is not None and not start.num_batches:
            dataset.load_state_dict(copy.deepcopy(start.state))
        set_epoch(dataset, epoch, self.seed)
        if start.state is not None and start.num_batches:
            dataset.load_state_dict(copy.deepcopy(start.state))
        with loading(self.seed, "stream", epoch, self.index):
            stream = itertools.chain(iter(dataset))  # stays ended, even if the dataset would start again
        for position in itertools.count(0 if start.state is None else start.num_batches):
            with loading(self.seed, "batch", epoch, self.index, position):
                samples = list(itertools.islice(stream, self.splitting.batching.batch_size))
            yield position, samples, state_of(dataset), checksum(samples[0]) if samples and self.training else None
