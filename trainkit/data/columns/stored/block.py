"""The cells of one column in a block of rows.

The rules for a cell are those of `columns/cells.py`, and run once for each different cell. Only plain numbers, of
which most are different, are read by Arrow.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainkit.data.columns.cells import Cell, as_cell, as_number
from trainkit.data.columns.coded import Coded, Indices

POINT, COMMA, COULD_GROUP = 1, 2, 4


@dataclass(frozen=True)
class Plain:
    """The cells that are numbers such as 12, -0.5, 1,25 and 1e-3."""

    values: NDArray[np.float64]  # with a mark taken for the decimal one; NaN for any other cell
    marks: NDArray[np.int8]  # 0, POINT or COMMA, plus COULD_GROUP as in 1.234

    def readings(self) -> NDArray[np.float64]:
        """`as_number` of each."""
        other = np.where(self.marks & COULD_GROUP, np.rint(self.values * 1000), math.nan)
        return np.stack([np.where(self.marks & mark, other, self.values) for mark in (COMMA, POINT)]).T


class Cells(ABC):
    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, rows: Indices) -> "Cells": ...

    @abstractmethod
    def coded(self) -> Coded[Cell]: ...

    @property
    def plain(self) -> Plain | None:
        """None where they are left to the rules like all others."""
        return None

    def others(self, missing: Collection[str] = ()) -> tuple[Indices, Coded[Cell]]:
        """The rows and cells that need the rules: those that are not `plain`, or may be one of the `missing`."""
        if self.plain is None:
            return np.arange(len(self)), self.coded()
        is_other = np.isnan(self.plain.values)
        for mark in missing:
            is_other |= self.plain.values == as_number(mark)[0]
        rows = np.flatnonzero(is_other)
        return rows, self.take(rows).coded() if len(rows) else Coded[Cell]([], rows)


@dataclass(frozen=True)
class CodedCells(Cells):
    cells: Coded[Cell]

    @classmethod
    def of(cls, values: Iterable[Any]) -> "CodedCells":
        """Raises ValueError for a list or a mapping."""
        return cls(Coded.of(value if type(value) is str else as_cell(value) for value in values))

    def __len__(self) -> int:
        return len(self.cells)

    def take(self, rows: Indices) -> Cells:
        return CodedCells(self.cells.take(rows))

    def coded(self) -> Coded[Cell]:
        return self.cells
