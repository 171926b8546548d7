"""Settles whether the day or the month comes first in dates such as 01/02/2024."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

from trainkit.data.columns.cells import Cell, as_category
from trainkit.data.columns.coded import Coded, first_rows
from trainkit.data.columns.dates import ISO_TIME, day_and_clock, is_date
from trainkit.data.columns.numbers import Where
from trainkit.errors import InputError, shown
from trainkit.notes import note

DateOrder = Literal["dmy", "mdy"]
NO_ORDER = "ymd"
"""Of a column none of whose dates needs an order."""

_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)[-/.](\d{4}|\d\d)")
_FIRST = {"dmy": "the day first", "mdy": "the month first"}
_WRITE = "write the dates like 2024-01-31"


class Day(NamedTuple):
    """Three numbers, of which the last may be the year."""

    first: int
    gap: str
    second: int
    third: int

    @classmethod
    def of(cls, cell: Cell) -> "Day | None":
        parts = None if ISO_TIME.fullmatch(str(cell)) else _YEAR_LAST.fullmatch(day_and_clock(cell)[0])
        return cls(int(parts[1]), parts[2], int(parts[3]), int(parts[4])) if parts else None

    @property
    def needs_order(self) -> bool:
        """Between dots the day comes first."""
        return self.gap != "."

    @property
    def order(self) -> str | None:
        """The only one that it can have."""
        return "dmy" if self.second <= 12 < self.first else "mdy" if self.first <= 12 < self.second else None


def order_of(dates: Iterable[Cell]) -> str | None:
    """The one that most of a column's different dates show. None where they leave it in doubt."""
    days = set(filter(None, map(Day.of, dates)))
    if _may_open_with_year(days):
        return None
    counts = Counter(day.order for day in days if day.needs_order)
    if counts["dmy"] != counts["mdy"]:
        return max(_FIRST, key=counts.__getitem__)
    return None if counts else NO_ORDER


class Days:
    """The different days in a column of a file other than train, each with the first place and cell that has it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.found: dict[Day, tuple[str, Cell]] = {}

    def add(self, cells: Coded[Cell], where: Where, missing: Collection[str]) -> None:
        for cell, row in zip(cells.values, first_rows(cells.codes).tolist(), strict=True):
            day = Day.of(cell)
            if day and day not in self.found and as_category(cell) not in missing and _exists(cell):
                self.found[day] = where(row), cell

    @property
    def shown(self) -> dict[str, Day]:
        """Each order that some date cannot do without."""
        return {day.order: day for day in reversed(self.found) if day.order and day.needs_order}

    def order_for_file(self, trained: str) -> str:
        """The file's own order, or else train's."""
        if _may_open_with_year(self.found):
            raise self._refusal(next(iter(self.found)), f"could have the year first or last; {_WRITE}")
        order = self.order_within(next(iter(self.shown), trained))
        if order != trained != NO_ORDER:
            note(self._about(self.shown[order], f"has {_FIRST[order]}, unlike train, so the column is read that way"))
        elif not self.shown and (day := self._in_doubt()):
            note(self._about(day, f"is read with {_FIRST[order]}, as in train; data.date_order decides"))
        return order

    def order_within(self, settled: str) -> str:
        """For rows of data whose order is settled already, since other rows may have been read in it."""
        if day := next((day for day in self.found if day.order == "mdy" and not day.needs_order), None):
            raise self._refusal(day, f"has the month first, and between dots the day comes first; {_WRITE}")
        order = next(iter(self.shown), None) if settled == NO_ORDER else settled
        if order is None and (day := self._in_doubt()):
            raise self._refusal(day, f"could have the day or the month first; set data.date_order, or {_WRITE}")
        for other, day in self.shown.items():
            if order and other != order:
                fix = f"if all of them have, set data.date_order={other}; or else {_WRITE}"
                raise self._refusal(day, f"has {_FIRST[other]}, and the dates are read with {_FIRST[order]}; {fix}")
        return order or ("dmy" if any(day.needs_order for day in self.found) else NO_ORDER)  # 01/01/2024 fits both

    def _in_doubt(self) -> Day | None:
        return next((day for day in self.found if day.needs_order and day.first != day.second), None)

    def _about(self, day: Day, remark: str) -> str:
        where, cell = self.found[day]
        return f"{where}: {shown(cell)} in {self.name!r} {remark}"

    def _refusal(self, day: Day, remark: str) -> InputError:
        return InputError(self._about(day, remark))


def _exists(cell: Cell) -> bool:
    """As a date in some order, even with the month first between dots."""
    return is_date(day_and_clock(cell)[0].replace(".", "/"))


def _may_open_with_year(days: Collection[Day]) -> bool:
    """As 24/01/31 does, where the last numbers behave like days: they run to a month's end, or are all 01."""
    firsts, thirds = {day.first for day in days}, {day.third for day in days}
    if len(days) < 3 or not all(day.second <= 12 and 1 <= day.third <= 31 for day in days):
        return False
    is_monthly = thirds == {1} and all(day.gap != "/" for day in days)
    return is_monthly or (max(thirds) >= 29 and len(thirds) > len(firsts))
