"""Notices a dataset that splits itself at random, and so anew for each split."""

from typing import Any

import numpy as np
from torch.utils.data import Subset

from trainkit.engine.batches.datasets import is_indexable
from trainkit.engine.devices.randomness import isolated

_MOST_TRAIN, _MOST_OTHER = 1000, 200


def seem_to_overlap(train: Any, other: Any) -> bool:
    """Two subsets of one dataset are compared by index, and anything else by some of its samples."""
    if isinstance(train, Subset) and isinstance(other, Subset) and _size(train.dataset) == _size(other.dataset):
        return not set(map(int, train.indices)).isdisjoint(map(int, other.indices))
    if not (is_indexable(train) and is_indexable(other)):
        return False
    with isolated("overlap"):
        known = {_identity(train[index]) for index in range(min(len(train), _MOST_TRAIN))}
        others = {_identity(other[index]) for index in range(min(len(other), _MOST_OTHER))}
    has_repeats = len(known) < 0.9 * min(len(train), _MOST_TRAIN)  # then some are shared by chance
    return len(known & others) > 1 and not has_repeats


def _size(dataset: Any) -> tuple[type, int]:
    return type(dataset), len(dataset)


def _identity(sample: Any) -> int:
    if isinstance(sample, dict | list | tuple):
        return hash(tuple(map(_identity, sample.values() if isinstance(sample, dict) else sample)))
    try:
        return hash(np.asarray(sample).tobytes())
    except (TypeError, ValueError, RuntimeError):
        return id(sample)
