"""What trainkit asks of a user's dataset, beyond its samples in order."""

import copy
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import IterableDataset, Subset, TensorDataset

from trainkit.engine.batches.batch import Batch, Stacked, TargetKey, split_target
from trainkit.engine.devices.randomness import isolated
from trainkit.engine.protocols import Indexable, has_state
from trainkit.errors import InputError

_HUGGING_FACE_STREAM = "datasets.iterable_dataset.IterableDataset"


def is_indexable(dataset: Any) -> bool:
    """False for a stream or a DataLoader. Raises for anything that is neither."""
    if isinstance(dataset, Indexable) and not isinstance(dataset, IterableDataset):
        return True
    if isinstance(dataset, Iterable) and not inspect.isgenerator(dataset):
        return False
    raise InputError(
        f"a {type(dataset).__name__} is no dataset: it needs __len__ and __getitem__,"
        " or an __iter__ that can start again",
        "data",
    )


def is_hugging_face_stream(dataset: Any) -> bool:
    return any(f"{it.__module__}.{it.__name__}" == _HUGGING_FACE_STREAM for it in type(dataset).__mro__)


def length_of(dataset: Any) -> int | None:
    return len(dataset) if isinstance(dataset, Sized) else None


def is_tensors(dataset: Any) -> bool:
    """Whether its samples are just the rows of tensors, so that a batch can be gathered in one operation."""
    kind = type(dataset)
    if kind.__getitem__ is Subset.__getitem__:
        return kind.__getitems__ is Subset.__getitems__ and is_tensors(dataset.dataset)
    if kind.__getitem__ is not TensorDataset.__getitem__ or hasattr(dataset, "__getitems__"):
        return False
    return all(type(tensor) is Tensor and tensor.layout is torch.strided for tensor in dataset.tensors)


def reader_of(dataset: Any) -> Callable[[NDArray[np.int64]], Sequence[Any]]:
    """A function from indices to their samples."""
    return partial(_gather_rows if is_tensors(dataset) else _read_samples, dataset)


def _gather_rows(dataset: Any, indices: NDArray[np.int64]) -> Stacked:
    while isinstance(dataset, Subset):
        indices, dataset = np.array([int(dataset.indices[index]) for index in indices.tolist()]), dataset.dataset
        indices[indices < 0] += len(dataset)
    rows = torch.from_numpy(indices)
    columns = [tensor.index_select(0, rows if tensor.is_cpu else rows.to(tensor.device)) for tensor in dataset.tensors]
    return Stacked(tuple(columns), len(indices))


def _read_samples(dataset: Any, indices: NDArray[np.int64]) -> Sequence[Any]:
    many = getattr(dataset, "__getitems__", None)
    return many(indices.tolist()) if many else [dataset[index] for index in indices.tolist()]


def set_epoch(dataset: Any, epoch: int, seed: int) -> None:
    if hasattr(dataset, "set_epoch"):
        with isolated(seed, "epoch", epoch):
            dataset.set_epoch(epoch)
    elif isinstance(dataset, Subset):
        set_epoch(dataset.dataset, epoch, seed)


def state_of(thing: Any) -> Any:
    """A copy of its state, or None if it keeps none."""
    return copy.deepcopy(thing.state_dict()) if has_state(thing) else None


@contextmanager
def state_kept(thing: Any) -> Iterator[None]:
    """Afterwards a stream, or a sampler, is where it was."""
    # Hugging Face's starts anew by itself, and its state is that of the reading before.
    state = None if is_hugging_face_stream(thing) else state_of(thing)
    try:
        yield
    finally:
        if state is not None:
            thing.load_state_dict(state)


def first_sample(dataset: Any, key: TargetKey) -> Batch:
    with isolated("first sample"), state_kept(dataset):
        samples = map(dataset.__getitem__, range(len(dataset))) if is_indexable(dataset) else iter(dataset)
        for sample in samples:
            return split_target(sample, key)
    raise InputError("has no samples", "data.train")


def class_labels(dataset: Any, key: TargetKey, may_load: bool = True) -> Tensor | None:
    """Each sample's class, or None if targets are not whole numbers. Without `targets`, it has to load every sample."""
    if isinstance(dataset, Subset):
        labels = class_labels(dataset.dataset, key, may_load)
        return None if labels is None else labels[torch.as_tensor(np.asarray(dataset.indices))]
    if not is_indexable(dataset):
        return None
    if type(dataset).__getitem__ is TensorDataset.__getitem__ and isinstance(key, int):
        targets = split_target(dataset.tensors, key).target
    elif len(getattr(dataset, "targets", ())) == len(dataset):
        targets = dataset.targets
    elif not (may_load or isinstance(dataset, list)) or _whole_numbers([first_sample(dataset, key).target]) is None:
        return None
    else:
        with isolated("labels"):
            targets = [split_target(dataset[index], key).target for index in range(len(dataset))]
    return _whole_numbers(targets)


def _whole_numbers(targets: Any) -> Tensor | None:
    try:
        array = np.asarray(targets)
    except (TypeError, ValueError, RuntimeError):  # ragged, or not numbers at all
        return None
    fits = array.dtype.kind in "iub" and array.ndim and array.size == len(array)
    return torch.tensor(array.reshape(-1), dtype=torch.long) if fits else None
