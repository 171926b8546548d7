"""Hugging Face's streams under trainkit's methods, and a way to tell whether a stream has found its place again."""

import itertools
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch

from trainkit.engine.batches.datasets import is_hugging_face_stream
from trainkit.engine.protocols import attributes_of

_MOST_VALUES = 16  # that a checksum takes from each part of a sample


def adapted(dataset: Any) -> Any:
    if not is_hugging_face_stream(dataset):
        return dataset
    return HuggingFaceStream(dataset) if _may_buffer(dataset) else _SeekingStream(dataset)


class HuggingFaceStream:
    """It keeps no state, and so is replayed: the dataset's own state leaves out the samples in a shuffle buffer."""

    def __init__(self, dataset: Any) -> None:
        self.dataset, self.num_shards = dataset, dataset.num_shards

    def __iter__(self) -> Iterator[Any]:
        yield from self.dataset

    def set_epoch(self, epoch: int) -> None:
        self.dataset.set_epoch(epoch)

    def shard(self, index: int, count: int) -> "HuggingFaceStream":
        return type(self)(self.dataset.shard(num_shards=count, index=index))


class _SeekingStream(HuggingFaceStream):
    _start: dict[str, Any] | None = None

    def __iter__(self) -> Iterator[Any]:
        start, self._start = self._start, None
        samples = iter(self.dataset)
        if start is not None:
            self.dataset.load_state_dict(start)
            first = list(itertools.islice(samples, 1))
            self.dataset.load_state_dict(None)  # or every later reading of this epoch would start there too
            yield from first
        yield from samples

    def state_dict(self) -> Any:
        return self.dataset.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._start = state


def _may_buffer(dataset: Any) -> bool:
    """The library has no public way to ask, so this holds unless the stages are found, and none is a buffer."""
    stages = list(_stages(dataset))
    return not stages or any("Buffer" in type(stage).__name__ for stage in stages)


def _stages(holder: Any) -> Iterator[Any]:
    for name, value in attributes_of(holder).items():
        if name.lstrip("_") in ("ex_iterable", "ex_iterables"):
            for stage in value if isinstance(value, list | tuple) else [value]:
                yield stage
                yield from _stages(stage)


def checksum(sample: Any) -> int:
    """Of a few of its values, so that it costs the same whatever the sample's size."""
    return zlib.crc32(ascii(_some_values(sample)).encode())


def _some_values(value: Any) -> Any:
    if isinstance(value, np.ndarray) or (type(value) is torch.Tensor and value.layout is torch.strided):
        flat = value.reshape(-1)
        return _some_values(flat[:: len(flat) // _MOST_VALUES + 1].tolist())
    if isinstance(value, Mapping):
        return {name: _some_values(value[name]) for name in sorted(key for key in value if isinstance(key, str))}
    if isinstance(value, list | tuple):
        return [_some_values(item) for item in value[:_MOST_VALUES]]
    if isinstance(value, str | bytes):
        return value[: _MOST_VALUES**2]
    return value if isinstance(value, int | float) else None
