"""Columns of numbers and of dates, which a model gets as scaled numbers."""

import math
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, timedelta
from functools import lru_cache
from random import Random
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from trainkit.data.columns.cells import Cell, as_number, without_unit
from trainkit.data.columns.dates import as_date, as_plain_date
from trainkit.data.columns.inputs import Input
from trainkit.data.columns.numbers import CellReader, Decimal, Floats, NumberReader
from trainkit.data.rules import Rules
from trainkit.errors import shown
from trainkit.notes import note

NUM_QUANTILES = 257
_MOST_REMEMBERED = 2**15  # dates, from block to block
_EPOCH = datetime(1970, 1, 1)


class NumberColumn:
    """A cell gives a number for each of `parts`, and `summary` has a row for each: center, scale and quantiles."""

    parts: ClassVar[tuple[str | None, ...]] = (None,)
    summary: Floats

    def __init__(self, name: str, unit: str = "") -> None:
        self.name, self.unit = name, unit

    def reader(self, missing: Collection[str], decimal: Decimal | None, rules: Rules) -> NumberReader:
        return NumberReader(self._measure if self.unit else as_number, missing, decimal, rules)

    def expected(self, decimal: Decimal | None) -> str:
        """What a stray cell is not."""
        return f"number with a decimal {decimal}" if decimal else "number"

    def fit(self, values: Floats) -> None:
        """From (rows, parts)."""
        self.summary = np.array([_summary(part) for part in values.T])
        if any(100 * math.ulp(center) > scale for center, scale in self.summary[:, :2]):
            note(f"the numbers in {self.name!r} differ only past their 14th digit, which is lost; subtract a constant")

    def scaled(self, values: Floats) -> Floats:
        """Each step keeps the precision of `values`."""
        scaled = np.subtract(values, self.summary[:, 0], out=np.empty_like(values))
        return np.divide(scaled, self.summary[:, 1], out=scaled).clip(-1e9, 1e9)

    def description(self) -> list[dict[str, Any]]:
        return [
            {"column": self.name, "part": part, "center": center, "scale": scale}
            for part, (center, scale) in zip(self.parts, self.summary[:, :2].tolist(), strict=True)
        ]

    def input(self) -> Input:
        center, scale, *quantiles = self.summary[0].tolist()
        digits = 6 - math.floor(math.log10(scale * (quantiles[-1] - quantiles[0] or 1)))  # the rest is rounding
        low, high = (round(center + scale * end, digits) + 0.0 for end in (quantiles[0], quantiles[-1]))
        return Input(self.name, "number", range=(low, high), unit=self.unit)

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
    """`order` is that of day, month and year in train. Times are moved to train's `utc_offset`, in minutes."""

    parts = ("days", "day_of_year", "weekday", "hour")

    def __init__(self, name: str, order: str, utc_offset: int | None) -> None:
        super().__init__(name)
        self.order, self.utc_offset = order, utc_offset
        self._has_noted_zone = False

    def reader_in(self, order: str, missing: Collection[str], rules: Rules) -> CellReader:
        parse = as_date if rules.dates_in_any_spelling else as_plain_date
        read = lru_cache(_MOST_REMEMBERED)(lambda cell: self._parts_of(cell, parse(cell, order)))
        return CellReader(read, len(self.parts), missing, rules)

    def description(self) -> list[dict[str, Any]]:
        return [part | {"utc_offset": self.utc_offset} for part in super().description()]

    def input(self) -> Input:
        return Input(self.name, "date")

    def expected(self, decimal: Decimal | None) -> str:
        return "date like the others"

    def _parts_of(self, cell: Cell, date: datetime | None) -> tuple[float, ...]:
        if not date:
            return (math.nan,) * len(self.parts)
        offset, date = date.utcoffset(), date.replace(tzinfo=None)
        if offset is not None and self.utc_offset is not None:
            with suppress(OverflowError):  # in the years 1 and 9999
                date += timedelta(minutes=self.utc_offset) - offset
        elif offset is not None and not self._has_noted_zone:
            self._has_noted_zone = True
            note(f"train names no time zone in {self.name!r}, so that of {shown(cell)} and its like is ignored")
        days = (date - _EPOCH).total_seconds() / 86400
        return days, date.timetuple().tm_yday, date.weekday(), date.hour + date.minute / 60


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
