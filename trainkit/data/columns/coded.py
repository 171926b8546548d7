"""A value for each row, held as the different values and an array."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.integer[Any]]
T = TypeVar("T", bound=Hashable)
U = TypeVar("U", bound=Hashable)


@dataclass(frozen=True)
class Coded(Generic[T]):
    values: list[T]  # in order of appearance; each is that of some row
    codes: Indices  # each row's place among them

    @staticmethod
    def of(values: Iterable[U]) -> "Coded[U]":
        places: dict[U, int] = {}
        codes = np.array([places.setdefault(value, len(places)) for value in values], np.int32)
        return Coded(list(places), codes)

    @staticmethod
    def joined(parts: "Iterable[Coded[U]]") -> "Coded[U]":
        places: dict[U, int] = {}
        codes = [
            np.array([places.setdefault(value, len(places)) for value in part.values], np.int32)[part.codes]
            for part in parts
        ]
        return Coded(list(places), np.concatenate(codes))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, row: int) -> T:
        return self.values[int(self.codes[row])]

    def tolist(self) -> list[T]:
        return list(map(self.values.__getitem__, self.codes.tolist()))

    def counts(self) -> Indices:
        return np.bincount(self.codes, minlength=len(self.values))

    def mapped(self, function: Callable[[T], U]) -> "Coded[U]":
        """Values that become equal are merged."""
        merged = Coded.of(map(function, self.values))
        return Coded(merged.values, merged.codes[self.codes])

    def take(self, rows: Any) -> "Coded[T]":
        kept, codes = renumbered(self.codes[rows])
        return Coded(list(map(self.values.__getitem__, kept.tolist())), codes)


def first_rows(codes: Indices) -> Indices:
    """For each code up to the largest, the first row that has it, or else the number of rows."""
    first = np.full(codes.max(initial=-1) + 1, len(codes), np.int32)
    np.minimum.at(first, codes, np.arange(len(codes), dtype=np.int32))
    return first


def renumbered(codes: Indices) -> tuple[Indices, Indices]:
    """The codes that occur, in order of appearance, and each row's place among them."""
    first = first_rows(codes)
    kept = np.argsort(first, kind="stable")[: np.count_nonzero(first < len(codes))]
    places = np.zeros(len(first), np.int32)
    places[kept] = np.arange(len(kept))
    return kept, places[codes]
