"""A shuffle that is computed for the positions asked for, so that its memory does not grow with the dataset."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainkit.engine.devices.randomness import derive_seed

Indices = NDArray[np.int64]

MOST_LISTED = 2**22  # the order of more samples than this is computed
_ROUNDS = 8  # four leave a pattern among positions that share a digit
_BLOCK = 2**13  # positions computed at once, so that a batch costs one slice


class Permutation:
    """Of `range(size)`: a Feistel network on two digits of base √size. A result past the end goes through it again."""

    def __init__(self, size: int, *place: int | str) -> None:
        self.size, self._base = size, np.uint64(math.isqrt(size - 1) + 1)
        self._keys = [np.uint64(derive_seed(*place, number)) for number in range(_ROUNDS)]
        self._start, self._block = 0, np.empty(0, np.int64)

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, positions: slice) -> Indices:
        start, stop, _ = positions.indices(self.size)
        if start < self._start or stop > self._start + len(self._block):
            self._start, self._block = start, self.at(np.arange(start, min(max(stop, start + _BLOCK), self.size)))
        return self._block[start - self._start : stop - self._start]

    def at(self, positions: Indices) -> Indices:
        values = self._scrambled(positions.astype(np.uint64))
        while (outside := values >= np.uint64(self.size)).any():
            values[outside] = self._scrambled(values[outside])
        return values.astype(np.int64)

    def _scrambled(self, values: NDArray[Any]) -> NDArray[Any]:
        high, low = np.divmod(values, self._base)
        for key in self._keys:
            high, low = low, (high + _hashed(low + key)) % self._base
        return np.asarray(high * self._base + low)


def _hashed(values: NDArray[Any]) -> NDArray[Any]:
    """With SplitMix64's constants. The result has 63 bits, so that adding a digit cannot overflow."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ (values >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray((values ^ (values >> np.uint64(31))) >> np.uint64(1))
