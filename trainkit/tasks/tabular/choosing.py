"""Gives each column of the training table its kind, or leaves it out."""

from collections.abc import Collection, Iterable, Mapping
from itertools import product

from trainkit.data.columns.category import CategoryColumn
from trainkit.data.columns.date_order import DateOrder
from trainkit.data.columns.kinds import Contents, count_cells, some_plain_numbers
from trainkit.data.columns.lookalikes import note_image_paths, note_lists, note_unread_dates
from trainkit.data.columns.number import DateColumn, NumberColumn
from trainkit.data.columns.stored.table import Table
from trainkit.data.progress import progress
from trainkit.data.readers.shards import DataPath
from trainkit.data.readers.tables.header import folded
from trainkit.errors import InputError, listed, shown
from trainkit.notes import note
from trainkit.tasks.tabular.retraining import Column, kept_column

_KINDS = {NumberColumn: "numbers", DateColumn: "dates", CategoryColumn: "categories"}


def refuse_conflicts(picked: Mapping[str, list[str]], labels: Iterable[str], encoders: Mapping[str, object]) -> None:
    """`picked` has the columns that each option lists, and `encoders` the pretrained ones, by the option for theirs."""
    for (key, names), column in product(picked.items(), labels):
        if folded(column) in map(folded, names):
            raise InputError(f"{column!r} is the label; list only other columns", f"data.{key}")
    for key, encoder in encoders.items():
        if encoder and not picked[key]:
            raise InputError("names no column, so its encoder has nothing to read; list some", f"data.{key}")
        for other, name in product(picked.keys() - {key, "features"}, picked[key]):
            if folded(name) in map(folded, picked[other]):
                raise InputError(f"{name!r} is in data.{other} too; list it in one of them", f"data.{key}")


def choose_columns(
    table: Table,
    names: Iterable[str],
    categorical: Collection[str],
    known: Mapping[str, Column],
    missing: Collection[str],
    date_order: DateOrder | None,
) -> list[Column]:
    """In the order of their names. `known` are an earlier run's, by their folded names."""
    columns, outcomes = list[Column](), dict[str, list[str]]()
    names, categorical = sorted(names, key=lambda name: (folded(name), name)), set(map(folded, categorical))
    with progress(f"looking at {table.path}", "columns", len(names)) as advance:
        for name in names:
            old, is_categorical = known.get(folded(name)), folded(name) in categorical
            contents = contents_of(table, name, missing, whole=is_categorical or isinstance(old, CategoryColumn))
            column = kept_column(old, name, contents, is_categorical, date_order) or _new_column(
                table.path, name, contents, is_categorical, date_order
            )
            if not isinstance(column, str):
                columns.append(column)
            outcome = column if isinstance(column, str) else f"read as {_KINDS[type(column)]}"
            outcomes.setdefault(outcome, []).append(name)
            advance(1)
    for outcome, alike in outcomes.items():
        note(f"{table.path}: {outcome}: {listed(alike, 20)}")
    return columns


def contents_of(table: Table, name: str, missing: Collection[str], whole: bool = False) -> Contents:
    """`whole` counts the cells even if they are plain numbers."""
    some = None if whole else some_plain_numbers(table.cells(name), missing)
    return some or Contents.of(count_cells(table.cells(name)), missing)


def _new_column(
    path: DataPath, name: str, contents: Contents, is_categorical: bool, date_order: DateOrder | None
) -> Column | str:
    """Or else why there is none."""
    kind = "categories" if is_categorical and len(contents.categories) > 1 else contents.kind
    if not is_categorical:
        kind = "dates" if date_order and contents.are_all_dates else kind
        _note_lookalikes(path, name, contents, kind)
    if kind == "numbers":
        return NumberColumn(name, contents.unit)
    if kind == "dates":
        order = date_order or contents.date_order or _refuse_dates(path, name, contents)
        return DateColumn(name, order, contents.utc_offset(order))
    if kind != "categories":
        return f"left out as {kind}"
    column = CategoryColumn.fit(name, contents.categories)
    return column if column.known else "left out, since no value repeats (data.text reads language)"


def _note_lookalikes(path: DataPath, name: str, contents: Contents, kind: str) -> None:
    cells = contents.dates + contents.numbers + contents.words
    if kind in ("numbers", "categories"):
        is_used = kind == "numbers" or CategoryColumn.fit(name, contents.categories).known
        note_unread_dates(path, name, cells, kind if is_used else None)
    if kind == "categories":
        note_image_paths(path, name, cells)
        note_lists(path, name, cells)


def _refuse_dates(path: DataPath, name: str, contents: Contents) -> str:
    raise InputError(
        f"{path}: in {name!r}, dates such as {shown(next(iter(contents.dates)))} could have the day or the month"
        " first, or the year; set data.date_order to dmy or mdy, write them like 2024-01-31, or list the column in"
        " data.categorical or data.ignore"
    )
