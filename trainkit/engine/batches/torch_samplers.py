"""The order of torch's samplers and batch samplers, which can only be iterated, and may never end."""

import copy
import itertools
import random
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch.utils.data import Sampler

from trainkit.engine.batches.permutation import Indices
from trainkit.engine.batches.sampler import count_batches, no_batch
from trainkit.engine.devices.group import Group
from trainkit.engine.devices.randomness import isolated
from trainkit.engine.options import Batching
from trainkit.engine.protocols import attributes_of, has_state
from trainkit.errors import InputError, shown
from trainkit.notes import note

GENERATORS = (torch.Generator, random.Random, np.random.Generator, np.random.RandomState)

_CHUNK = 2**18  # indices drawn at once. Seeds depend on it
_MOST_CHUNKS_COUNTED = 8


class IteratedOrder:
    """A resume draws the epoch again, from the sampler's state at its start.

    A sampler without `state_dict` first goes through the earlier epochs, as it may count them or shuffle in place.
    """

    def __init__(self, dataset: Any, batching: Batching, seed: int, join_last: bool, group: Group) -> None:
        self.dataset, self.batching, self.seed, self.join_last, self.group = dataset, batching, seed, join_last, group
        self._gives_batches = batching.batch_sampler is not None
        self.sampler = batching.batch_sampler if self._gives_batches else batching.sampler
        self._key = "data.batch_sampler" if self._gives_batches else "data.sampler"
        self._state = SamplerState(batching)
        self._latest: dict[str, Any] | None = None  # the epoch last drawn, the state before it, and a checksum
        self._is_resumed = False
        self.steps_per_epoch = self._count()

    def batches(self, epoch: int, start: int) -> Iterator[tuple[Indices, bool]]:
        """Each batch from `start` on, and whether it is the last."""
        batches = self._draw_again(epoch) if self._is_resumed else None
        if batches is None:
            state = self._state.state_dict()
            first, batches = self._draw(epoch)
            self._latest = {"epoch": epoch, "state": state, "checksum": _checksum(first)}
            if len(set(self.group.gather(self._latest["checksum"]))) > 1:
                fix = "trainkit divides each batch among them, so give all the same sampler, over all the data"
                raise InputError(f"gives each process another order; {fix}", self._key)
        pairs = itertools.pairwise(itertools.chain(itertools.islice(batches, start, None), [None]))
        if (pair := next(pairs, None)) is None:
            raise InputError(f"now gives fewer than the {start + 1:,} batches that the saved run had", self._key)
        return ((batch, after is None) for batch, after in itertools.chain([pair], pairs) if batch is not None)

    def state_dict(self, draws_again: bool) -> dict[str, Any]:
        return {"sampler": [self._latest, self._state.state_dict()]}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._latest, now = state["sampler"]
        self._state.load_state_dict(now)
        self._is_resumed = True

    def _draw_again(self, epoch: int) -> Iterator[Indices] | None:
        """Brings the sampler to where the saved run had it. Gives the batches of `epoch`, if that had begun."""
        latest, now, self._is_resumed = self._latest, self._state.state_dict(), False
        if latest is None or (self._state.is_complete and latest["epoch"] < epoch):
            return None
        for earlier in range(0 if self._state.is_complete else latest["epoch"]):
            deque(self._chunks(self.sampler, earlier), maxlen=0)
        self._state.load_state_dict(latest["state"])
        first, batches = self._draw(latest["epoch"])
        if _checksum(first) != latest["checksum"]:
            note(
                f"{self._key} does not repeat the order that the saved run had, so this resume is not exact;"
                " give it state_dict and load_state_dict"
            )
        if is_over := latest["epoch"] < epoch:
            deque(batches, maxlen=0)
        if is_over or sum(map(len, first)) < _CHUNK:  # else it is still drawing
            self._state.load_state_dict(now)
        return None if is_over else batches

    def _draw(self, epoch: int) -> tuple[list[Indices], Iterator[Indices]]:
        """The first chunk of batches, and all of them."""
        chunks = self._chunks(self.sampler, epoch)
        if not (first := next(chunks, [])):
            raise InputError("gave no batch", self._key)
        return first, itertools.chain(first, itertools.chain.from_iterable(chunks))

    def _chunks(self, sampler: Any, epoch: int) -> Iterator[list[Indices]]:
        batches = self._batches_of(sampler, epoch)
        for number in itertools.count():
            chunk, size = [], 0
            with isolated(self.seed, "sampler", epoch, number):
                while size < _CHUNK and (batch := next(batches, None)) is not None:
                    chunk.append(batch)
                    size += len(batch)
            if not chunk:
                return
            yield chunk

    def _batches_of(self, sampler: Any, epoch: int) -> Iterator[Indices]:
        """A generator, so that the sampler starts under the seed of the first chunk."""
        for part in _nested(sampler):
            if hasattr(part, "set_epoch"):
                part.set_epoch(epoch)
        yield from map(self._checked, sampler if self._gives_batches else self._grouped(iter(sampler)))

    def _grouped(self, indices: Iterator[int]) -> Iterator[list[int]]:
        size, drop_last = self.batching.batch_size, self.batching.drop_last
        indices = itertools.chain(indices)  # stays ended
        batch = list(itertools.islice(indices, size))
        if 0 < len(batch) < size and drop_last:
            raise no_batch(len(batch), size)
        while batch:
            ahead = list(itertools.islice(indices, size))
            if len(ahead) < size and (drop_last or (self.join_last and len(ahead) == 1)):
                batch, ahead = batch + ([] if drop_last else ahead), []
            yield batch
            batch = ahead

    def _checked(self, batch: Any) -> Indices:
        size = len(self.dataset)
        with suppress(TypeError, ValueError):
            indices = np.array(list(batch))
            if indices.ndim == 1 and indices.dtype.kind in "iu" and indices.min() >= 0 and indices.max() < size:
                return indices.astype(np.int64)
        what = "lists, none of them empty, of indices" if self._gives_batches else "single indices"
        raise InputError(f"must give {what} from 0 to {size - 1}, and gave {shown(batch)}", self._key)

    def _count(self) -> int | None:
        batching = self.batching
        with suppress(TypeError, NotImplementedError), isolated(self.seed, "sampler"):
            length = len(self.sampler)
            if self._gives_batches:
                return length
            return count_batches(length, batching.batch_size, batching.drop_last, self.join_last)
        try:  # on a copy, since going through a sampler may change it
            chunks = self._chunks(copy.deepcopy(self.sampler, {id(self.dataset): self.dataset}), 0)
        except (TypeError, RuntimeError, copy.Error):
            return None
        sizes = list(map(len, itertools.islice(chunks, _MOST_CHUNKS_COUNTED)))
        return sum(sizes) if len(sizes) < _MOST_CHUNKS_COUNTED else None


class SamplerState:
    """What can be saved of the sampler: its `state_dict`, or else the generators that it and those in it hold."""

    def __init__(self, batching: Batching) -> None:
        sampler = batching.sampler if batching.batch_sampler is None else batching.batch_sampler
        parts = [sampler] if has_state(sampler) else list(_nested(sampler))
        held = (value for part in parts if not has_state(part) for value in attributes_of(part).values())
        self._holders = [*filter(has_state, parts), *(value for value in held if isinstance(value, GENERATORS))]
        self.is_complete = all(has_state(it) or type(it).__module__.startswith(("torch.", "builtins")) for it in parts)

    def state_dict(self) -> list[Any]:
        return list(map(_state_of, self._holders))

    def load_state_dict(self, states: list[Any]) -> None:
        if len(states) != len(self._holders):
            raise InputError("cannot change on resume: the saved run had a sampler of another kind", "data.sampler")
        for holder, state in zip(self._holders, states, strict=True):
            match holder:
                case torch.Generator() | np.random.RandomState():
                    holder.set_state(state)
                case random.Random():
                    holder.setstate(state)
                case np.random.Generator():
                    holder.bit_generator.state = state
                case _:
                    holder.load_state_dict(copy.deepcopy(state))


def _state_of(holder: Any) -> Any:
    match holder:
        case torch.Generator():
            return holder.get_state()
        case random.Random():
            return holder.getstate()
        case np.random.Generator():
            return _without_arrays(holder.bit_generator.state)
        case np.random.RandomState():
            return _without_arrays(holder.get_state(legacy=False))
    return copy.deepcopy(holder.state_dict())


def _without_arrays(state: Any) -> Any:
    """A checkpoint holds none."""
    if isinstance(state, dict):
        return {key: _without_arrays(value) for key, value in state.items()}
    return state.tolist() if isinstance(state, np.ndarray) else state


def _nested(sampler: Any) -> Iterator[Any]:
    """The sampler, and those that it draws from."""
    yield sampler
    for name, value in attributes_of(sampler).items():
        if isinstance(value, Sampler) or name == "sampler":
            yield from _nested(value)


def _checksum(batches: list[Indices]) -> int:
    return zlib.crc32(np.concatenate(batches).tobytes())
