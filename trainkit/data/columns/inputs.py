"""A field of the records that a model predicts on, as a task describes it to `trainkit serve`."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

from trainkit.data.columns.cells import as_category, as_cell, as_number, is_usual_mark, without_unit
from trainkit.data.columns.dates import is_date
from trainkit.data.readers.records import as_text

Kind = Literal["number", "date", "category", "text", "tokens", "image", "messages"]
Oddity = Literal["missing", "unknown", "out_of_range", "stray"]

_ROUNDING = 1e-6  # of a range, which a checkpoint holds scaled


@dataclass(frozen=True)
class Input:
    name: str
    kind: Kind
    categories: Collection[str] = ()  # those that the model knows
    range: tuple[float, float] | None = None  # of the numbers in train
    unit: str = ""
    missing: Collection[str] = ()  # marks of a missing value
    aliases: Collection[str] = ()  # other keys that a record may have in its place
    takes_strays: bool = False  # a word among numbers is missing, and no mistake

    def oddity(self, value: Any) -> Oddity | None:
        """What sets a value apart from those in train. A stray is one that is not of this kind at all."""
        is_cell = self.kind in ("number", "date", "category")
        if isinstance(value, list | dict):
            return "stray" if is_cell or isinstance(value, dict) else None
        if not is_cell:
            return None if as_text(value) else "missing"
        cell = as_cell(value)
        category = as_category(cell)
        if not category or category in self.missing or (self.kind != "category" and is_usual_mark(cell)):
            return "missing"
        if self.kind == "category":
            return None if category in self.categories else "unknown"
        numbers = self._numbers_in(cell) if self.kind == "number" else []
        if not numbers and not (self.kind == "date" and is_date(cell)):
            return "missing" if self.takes_strays else "stray"
        return "out_of_range" if numbers and not any(map(self._is_in_range, numbers)) else None

    def _numbers_in(self, cell: str | float) -> list[float]:
        return [number for number in as_number(without_unit(cell, self.unit)) if not math.isnan(number)]

    def _is_in_range(self, number: float) -> bool:
        low, high = self.range or (number, number)
        return low - _ROUNDING * (high - low) <= number <= high + _ROUNDING * (high - low)
