"""Held-out shares and labels of a dataset that is too large to list or to read through."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from torch.utils.data import Subset

from trainkit.data.splits.holdout import in_order
from trainkit.engine.batches.batch import TargetKey
from trainkit.engine.batches.datasets import class_labels, is_indexable, is_tensors, reader_of
from trainkit.engine.batches.permutation import Indices, Permutation
from trainkit.notes import note

_MOST_READ, _NUM_PICKED = 10**8, 10_000


def within_reach(dataset: Any, key: TargetKey) -> Any:
    """The dataset, or some of its samples where finding every label would take hours."""
    if not is_indexable(dataset) or len(dataset) <= _MOST_READ or hasattr(dataset, "targets") or is_tensors(dataset):
        return dataset
    picked = _Picked(dataset, Permutation(len(dataset), "labels")[:_NUM_PICKED].tolist())
    if class_labels(_Picked(dataset, [0]), key) is not None:
        note(
            f"the classes are counted in {_NUM_PICKED:,} of {len(dataset):,} samples;"
            " if some are rare, give the dataset an attribute num_classes"
        )
    return picked


@dataclass(frozen=True)
class _Picked:
    """No Subset, whose labels are looked up among all those of its dataset."""

    dataset: Any
    indices: list[int]

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: int) -> Any:
        return self.dataset[self.indices[index]]


def computed_shares(size: int, shares: dict[str, float], seed: int) -> dict[str, Sequence[int]]:
    """Stretches of one shuffle. Among millions of samples, chance gives each class its part."""
    order, start, parts = Permutation(size, seed, "shares"), 0, {}
    for name in in_order(shares):
        count = max(1, round(shares[name] * size))
        parts[name], start = range(start, start + count), start + count
    parts["train"] = range(start, size)
    return {name: _Stretch(order, positions) for name, positions in parts.items()}


def subset(dataset: Any, indices: Sequence[int]) -> Subset[Any]:
    return (_ComputedSubset if isinstance(indices, _Stretch) else Subset)(dataset, indices)


@dataclass(frozen=True)
class _Stretch(Sequence[int]):
    order: Permutation
    positions: range

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: Any) -> Any:
        return int(self.order.at(np.array([self.positions[index]]))[0])

    def __array__(self, dtype: Any = None, copy: Any = None) -> Indices:
        return self.order.at(np.arange(self.positions.start, self.positions.stop))


class _ComputedSubset(Subset[Any]):
    indices: _Stretch

    def __getitems__(self, indices: list[int]) -> Any:
        """One call of the shuffle serves the whole batch."""
        return reader_of(self.dataset)(self.indices.order.at(np.array(indices) + self.indices.positions.start))
