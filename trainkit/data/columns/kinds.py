"""Tells what a column holds."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Literal

import numpy as np

from trainkit.data.columns.cells import Cell, as_category, as_number, is_number, is_usual_mark, without_unit
from trainkit.data.columns.date_order import order_of
from trainkit.data.columns.dates import as_date, as_plain_date, is_date
from trainkit.data.columns.stored.block import Cells

Kind = Literal["numbers", "dates", "categories", "empty", "constant"]
LabelType = Literal["classes", "numbers"]

MAX_CATEGORIES = 20_000
_MAX_NUMBERED_CLASSES = 20
_ENOUGH_NUMBERS = 16
_MEASURE = re.compile(r"[-+−]?[\d.,]*\d ?([^\d\s.,][^\d]{0,11}\d?)")
# In front of a number only a currency is a unit: `Room 12` and `SKU 40` are names.
_CURRENCIES = (
    "AED ARS AUD BDT BGN BRL CAD CHF CLP CNY COP CZK DKK EGP EUR GBP HKD HUF IDR ILS INR ISK JPY KES KRW MXN MYR NGN"
    " NOK NZD PEN PHP PKR PLN RMB RON RUB SAR SEK SGD THB TRY TWD UAH USD VND ZAR RM Rp Rs Fr kr zł Kč"
)
_PRICE = re.compile(rf"[-−]?([A-Z]{{1,3}}[$£¥]|(?:{'|'.join(_CURRENCIES.split())})\.?)\s?[-+−]?\d[\d.,'’\s]*")


def count_cells(blocks: Iterable[Cells]) -> Counter[Cell]:
    """Of a column with very many different cells, only the commonest."""
    counts = Counter[Cell]()
    for cells in blocks:
        coded = cells.coded()
        found, kept = coded.counts(), np.arange(len(coded.values))
        if len(kept) > 2 * MAX_CATEGORIES:
            kept = np.sort(np.argsort(-found, kind="stable")[:MAX_CATEGORIES])
        counts.update(dict(zip(map(coded.values.__getitem__, kept.tolist()), found[kept].tolist(), strict=True)))
        if len(counts) > 2 * MAX_CATEGORIES:
            counts = Counter(dict(counts.most_common(MAX_CATEGORIES)))
    return counts


def some_plain_numbers(blocks: Iterable[Cells], missing: Collection[str]) -> "Contents | None":
    """A few cells, if they show as well as all would that the column holds numbers. That spares counting it."""
    top = None
    for cells in blocks:
        if cells.plain is None:
            return None
        rows, others = cells.others(missing)
        if not all(is_usual_mark(cell) or as_category(cell) in missing for cell in others.values):
            return None
        if top is None:
            first = np.delete(np.arange(len(cells)), rows)[:_ENOUGH_NUMBERS]
            top = Contents.of(count_cells([cells.take(first)]), missing)
            if top.kind != "numbers" or 2 * sum(map(is_date, top.numbers)) >= len(top.numbers):
                return None
    return top


@dataclass(frozen=True)
class Contents:
    """A column's cells by what they could be, without the missing ones."""

    numbers: Counter[Cell]
    dates: Counter[Cell]
    words: Counter[Cell]
    categories: Counter[str]  # all its cells, in order of appearance; the missing ones as ""
    unit: str  # what the numbers come with, as in `39.1 mm` or `EUR 12`

    @classmethod
    def of(cls, counts: Mapping[Cell, int], missing: Collection[str]) -> "Contents":
        found = cls(Counter(), Counter(), Counter(), Counter(), _unit(counts))
        for cell, count in counts.items():
            category = as_category(cell)
            found.categories["" if category in missing else category] += count
            if category in missing or is_usual_mark(cell):
                continue
            if is_number(number := without_unit(cell, found.unit)):
                found.numbers[number] += count
            else:
                is_plain_date = as_plain_date(cell, "dmy") or as_plain_date(cell, "mdy")
                (found.dates if is_plain_date else found.words)[cell] = count
        return found

    @property
    def kind(self) -> Kind:
        return "dates" if self.are_all_dates and self.date_order else self._prevailing

    @cached_property
    def are_all_dates(self) -> bool:
        """A spelling such as 20240131 or 24.01.10 may be a number or a code, unless every cell is a date."""
        cells = [*self.numbers, *self.words, *self.dates]
        fractions = [text for text in map(str, self.numbers) if "." in text.removesuffix(".0")]
        could_measure = bool(fractions) and not any(text.startswith("0") for text in fractions)  # 11.2024, no 01.2024
        is_varied = len(cells) > (2 if self.numbers else 1)
        return is_varied and not could_measure and all(map(is_date, [*self.numbers, *self.words]))

    @property
    def _prevailing(self) -> Kind:
        """Stray cells do not change it, so that they can be reported, even where one word fills most rows."""
        if self.numbers.total() + self.dates.total() + self.words.total() < 2:
            return "empty"
        if len(self.categories) == 1:
            return "constant"
        if _prevail(self.numbers, self.dates + self.words):
            return "numbers"
        return "dates" if _prevail(self.dates, self.numbers + self.words) else "categories"

    @cached_property
    def date_order(self) -> str | None:
        """None where the dates fit both dmy and mdy, as 01/02/2024 does."""
        return order_of(filter(is_date, [*self.dates, *self.numbers, *self.words]))

    def utc_offset(self, order: str) -> int | None:
        """The dates' commonest, in minutes. None if they name no zone."""
        offsets = Counter[timedelta]()
        for cell, count in (self.dates + self.words).items():
            if (date := as_date(cell, order)) and (offset := date.utcoffset()) is not None:
                offsets[offset] += count
        return max(sorted(offsets), key=offsets.__getitem__) // timedelta(minutes=1) if offsets else None

    @property
    def whole_numbers(self) -> list[int] | None:
        """The different numbers, sorted, if all are whole."""
        readings = [[value for value in as_number(cell) if value == value] for cell in self.numbers]
        values = {min(both, key=abs) for both in readings}
        return sorted(map(int, values)) if all(value.is_integer() for value in values) else None

    @property
    def label_type(self) -> LabelType:
        """Numbers are classes if they are two, or few whole ones that repeat, or a numbering of even classes."""
        if self._prevailing != "numbers" or len(self.numbers) <= 2:
            return "classes"
        whole, mean = self.whole_numbers, self.numbers.total() / len(self.numbers)
        if whole is None or mean < 3 or self.unit:
            return "numbers"
        is_numbering = whole[0] in (0, 1) and whole[-1] - whole[0] < len(whole) <= 1000
        is_even = 2 * min(self.numbers.values()) >= mean
        return "classes" if len(whole) <= _MAX_NUMBERED_CLASSES or (is_numbering and is_even) else "numbers"


def _unit(cells: Collection[Cell]) -> str:
    """Of a column with many values, most of which have it. A few, such as `36 months`, do well as categories."""
    texts = (str(cell).strip() for cell in cells)
    units = Counter(parts[1] for text in texts if (parts := _MEASURE.fullmatch(text) or _PRICE.fullmatch(text)))
    unit, count = units.most_common(1)[0] if units else ("", 0)
    return unit if count > max(10, len(cells) / 2) and not is_number(f"1{unit}") else ""


def _prevail(cells: Counter[Cell], others: Counter[Cell]) -> bool:
    return bool(cells) and (cells.total() >= others.total() or len(cells) > 4 * len(others))
