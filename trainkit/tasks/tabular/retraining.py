"""How a table's columns go on from an earlier run, and the names by which a model's weights find their places."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from trainkit.data.columns.category import CategoryColumn
from trainkit.data.columns.cells import is_number, without_unit
from trainkit.data.columns.date_order import NO_ORDER
from trainkit.data.columns.kinds import Contents
from trainkit.data.columns.number import DateColumn, NumberColumn
from trainkit.data.readers.tables.header import folded
from trainkit.engine.storage.axes import Names

Column = NumberColumn | CategoryColumn


def kept_column(
    old: Column | None, name: str, contents: Contents, is_categorical: bool, date_order: str | None
) -> Column | None:
    """A column of the old one's kind. None if it is new, or now plainly of another kind."""
    if isinstance(old, CategoryColumn):
        return CategoryColumn.fit(name, contents.categories).after(old)
    if old is None or is_categorical:
        return None
    if isinstance(old, DateColumn):
        order = date_order or contents.date_order
        are_dates = contents.are_all_dates or contents.dates.total() >= (contents.words + contents.numbers).total()
        if not are_dates or (order is None and old.order == NO_ORDER):
            return None
        return DateColumn(name, order if order and order != NO_ORDER else old.order, old.utc_offset)
    others = contents.words + contents.dates
    are_numbers = contents.kind == "numbers" or all(is_number(without_unit(cell, old.unit)) for cell in others)
    return NumberColumn(name, contents.unit or old.unit) if are_numbers else None


class _Part(NamedTuple):
    """A category of a column, or a part of a date. None is the unknown category, or a plain number."""

    column: str
    value: str | None

    def __str__(self) -> str:
        return self.column if self.value is None else f"{self.column}={self.value}"


def names_in(scaled: Sequence[NumberColumn], categorical: Iterable[CategoryColumn]) -> dict[str, Names]:
    """`numbers` and `inputs` follow the tensors' columns. `categories` has those of each column, its unknown first."""
    numbers = [_Part(folded(column.name), part) for column in scaled for part in column.parts]
    known = {folded(column.name): column.known for column in categorical}
    categories = [_Part(name, value) for name, values in known.items() for value in (None, *values)]
    # With its kind, since a column that has changed its kind starts afresh.
    columns = [f"{folded(one.name)} as {'dates' if isinstance(one, DateColumn) else 'numbers'}" for one in scaled]
    columns += [f"{name} as categories" for name in known]
    values = [category for category in categories if category.value is not None]
    return {
        "inputs": Names([*numbers, *known], "columns", counted=columns),
        "numbers": Names(numbers),
        "categories": Names(categories, "categories", read_as=_unknown_beside, counted=values),
    }


def _unknown_beside(category: object) -> _Part | None:
    return _Part(category.column, None) if isinstance(category, _Part) else None
