"""Columns of numbers and of dates, which a model gets as scaled numbers."""

import math
from collections.abc import Collection
from random import Random
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from trainkit.data.columns.cells import Cell, as_number, without_unit
from trainkit.data.columns.dates import as_date
from trainkit.data.columns.numbers import Decimal, Floats, NumberReader

NUM_QUANTILES = 257


class NumberColumn:
    """A cell gives a number for each of `parts`, and `summary` has a row for each: center, scale and quantiles."""

    parts: ClassVar[tuple[str | None, ...]] = (None,)
    summary: Floats

    def __init__(self, name: str, unit: str = "") -> None:
        self.name, self.unit = name, unit

    def reader(self, missing: Collection[str], decimal: Decimal | None) -> NumberReader:
        return NumberReader(self._measure if self.unit else as_number, missing, decimal)

    def expected(self, decimal: Decimal | None) -> str:
        """What a stray cell is not."""
        return f"number with a decimal {decimal}" if decimal else "number"

    def fit(self, values: Floats) -> None:
        """From (rows, parts)."""
        self.summary = np.array([_summary(part) for part in values.T], np.float32)

    def description(self) -> list[dict[str, Any]]:
        return [
            {"column": self.name, "part": part, "center": center, "scale": scale}
            for part, (center, scale) in zip(self.parts, self.summary[:, :2].tolist(), strict=True)
        ]

    def example(self, random: Random) -> list[float]:
        return [random.choice(part) if random.random() < 0.9 else math.nan for part in self.summary[:, 2:].tolist()]

    def shown(self, value: Any) -> str:
        return format(value, ".3g")

    def is_missing(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        return np.asarray(np.isnan(values))

    def is_unknown(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        return np.zeros(len(values), bool)

    def _measure(self, cell: Cell) -> tuple[float, ...]:
        return as_number(without_unit(cell, self.unit))


class DateColumn(NumberColumn):
    """`order` is that of day, month and year."""

    parts = ("days", "day_of_year", "weekday", "hour")

    def __init__(self, name: str, order: str) -> None:
        super().__init__(name)
        self.order = order

    def reader(self, missing: Collection[str], decimal: Decimal | None) -> NumberReader:
        return NumberReader(self._parts_of, missing, None)

    def expected(self, decimal: Decimal | None) -> str:
        return "date like the others"

    def _parts_of(self, cell: Cell) -> tuple[float, ...]:
        if not (date := as_date(cell, self.order)):
            return (math.nan,) * len(self.parts)
        return date.timestamp() / 86400, date.timetuple().tm_yday, date.weekday(), date.hour + date.minute / 60


def _summary(column: Floats) -> list[float]:
    """A center and a scale that outliers do not move, then the quantiles of the scaled values."""
    values = column[~np.isnan(column)].astype(float)
    low, center, high = np.percentile(values, [10, 50, 90])
    scale = max((high - low) / 2.56 or values.std() or 1, 1e-30)  # for a normal distribution, its deviation
    distinct, counts = np.unique(values, return_counts=True)
    weights = np.sqrt(counts)  # so that one common value, such as 0, does not take most of the quantiles
    ranks = weights.cumsum() - weights / 2
    quantiles = np.interp(np.linspace(ranks[0], ranks[-1], NUM_QUANTILES), ranks, distinct)
    return [center, scale, *((quantiles - center) / scale).clip(-1e9, 1e9)]
