"""Turns a table's cells into a model's inputs, in the way that was fitted on train."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from random import Random
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from trainkit.data.columns.category import CategoryColumn
from trainkit.data.columns.cells import Cell
from trainkit.data.columns.date_order import DateOrder, Days
from trainkit.data.columns.inputs import Input
from trainkit.data.columns.kinds import Contents, count_cells
from trainkit.data.columns.lookalikes import note_image_paths, note_lists, note_unread_dates
from trainkit.data.columns.number import NUM_QUANTILES, DateColumn, NumberColumn
from trainkit.data.columns.numbers import Decimal, Floats, Found, Notation, NumberReader, Where, has_two_values
from trainkit.data.columns.rows import Chunk, Table
from trainkit.data.readers.shards import DataPath
from trainkit.data.readers.tables.header import folded
from trainkit.data.rules import Rules
from trainkit.engine.storage.axes import Names
from trainkit.errors import InputError, counted, listed, shown
from trainkit.notes import note
from trainkit.tasks.tabular.dataset import Encoded
from trainkit.tasks.tabular.retraining import Column, kept_column, names_in

_MAX_STRAY_NOTES = 20


@dataclass
class _Reading:
    """Columns as they were read, with what was odd in them."""

    readers: dict[str, NumberReader]
    values: dict[str, Floats]
    categories: Tensor
    unseen: dict[str, Found] = field(default_factory=dict)


class TableEncoder:
    """Columns are taken in the order of their names, so that their order in a file plays no part."""

    def __init__(
        self,
        missing: Collection[str],
        decimal: Decimal | None,
        date_order: DateOrder | None,
        takes_strays: bool,
        rules: Rules,
    ) -> None:
        self.date_order, self.rules = date_order, rules
        self.missing, self.decimal, self.takes_strays = missing, decimal, takes_strays
        self.numbers: dict[str, NumberColumn] = {}
        self.dates: dict[str, DateColumn] = {}
        self.categories: dict[str, CategoryColumn] = {}
        self.units: dict[str, str] = {}  # of the label's column too
        self._num_stray_notes = 0
        self._with_unseen: set[str] = set()

    @property
    def names(self) -> list[str]:
        return [*self.numbers, *self.dates, *self.categories]

    def fit(
        self, table: Table, categorical: Collection[str], with_label: bool, older: "TableEncoder | None" = None
    ) -> Encoded:
        """A column that `older` has keeps its kind, its scaling and its categories."""
        columns: list[Column] = [*older._scaled_columns, *older.categories.values()] if older else []
        known = {folded(column.name): column for column in columns}
        self._fit_kinds(table, categorical, known)
        reading = self._read_whole(table, with_label, self.trained_orders)
        self.notation = Notation.fit([values for name, values in reading.values.items() if name not in self.dates])
        if older and not self.notation.marks:
            self.notation = older.notation
        encoded = self._encoded(reading, table.where, table.label)
        for column, values in self._with_parts(encoded.numbers.numpy()):
            if isinstance(old := known.get(folded(column.name)), NumberColumn) and type(old) is type(column):
                column.summary = old.summary
            else:
                column.fit(values)
        self._gather_summaries()
        return self._scaled(encoded)

    def encode(self, table: Table, with_label: bool, is_from_train: bool) -> Encoded:
        """`is_from_train` is for the rows of the training file, whose dates have no order of their own."""
        reading = self._read_whole(table, with_label, self.trained_orders if is_from_train else self._orders_in(table))
        for name, found in reading.unseen.items():
            if found.count:
                index, cell = found.first[0]
                note(
                    f"{table.where(index)}: {name!r} has {counted(found.count, 'cell')} whose category is rare or"
                    f" absent in train, such as {shown(cell)}; each is read as unknown"
                )
        return self._scaled(self._encoded(reading, table.where, table.label))

    def encode_each(self, chunk: Chunk, where: Where, orders: Mapping[str, str] | None) -> Encoded:
        """For prediction: a stray cell is noted and read as missing, and no row depends on another.

        `orders` are those of the dates in the rows' file. Without them, a date against train's order is refused.
        """
        reading = self._read([chunk], self.numbers, orders or self.date_orders([(chunk, where)], is_file=False))
        for name, reader in reading.readers.items():
            for index, cell in reader.strays.first:
                self._num_stray_notes += 1
                if self._num_stray_notes <= _MAX_STRAY_NOTES:
                    last = "; further ones are not listed" if self._num_stray_notes == _MAX_STRAY_NOTES else ""
                    note(f"{where(index)}: {self._stray(name, cell)}, so it is read as missing{last}")
        for name, found in reading.unseen.items():
            if found.count and name not in self._with_unseen:
                self._with_unseen.add(name)
                index, cell = found.first[0]
                note(f"{where(index)}: {shown(cell)} in {name!r} is rare or absent in train; such cells are unknown")
        columns = {name: reading.values[name] for name in self.numbers}
        for row in {int(row) for values in columns.values() for row in np.flatnonzero(has_two_values(values))}:
            alone = {name: values[row : row + 1] for name, values in columns.items()}
            for name, value in self.notation.settle(alone, lambda _, row=row: where(row)).items():  # type: ignore[misc]
                columns[name][row] = value
        return self._scaled(self._encoded(reading, where))

    @property
    def trained_orders(self) -> dict[str, str]:
        return {name: self.date_order or column.order for name, column in self.dates.items()}

    def date_orders(self, chunks: Iterable[tuple[Chunk, Where]], is_file: bool) -> dict[str, str]:
        """By column, for data other than train's. Only a whole file may have an order of its own."""
        if not (self.dates and self.rules.dates_in_any_spelling):
            return self.trained_orders
        days = {name: Days(name) for name in self.dates}
        for chunk, where in chunks:
            for name, found in days.items():
                found.add(chunk[name], where, self.missing)
        settle = Days.order_for_file if is_file and not self.date_order else Days.order_within
        return {name: settle(days[name], order) for name, order in self.trained_orders.items()}

    def by_column(
        self, numbers: Floats, codes: NDArray[Any]
    ) -> list[tuple[NumberColumn | CategoryColumn, NDArray[Any]]]:
        """Each column with its encoded values. Of a date's parts, the first counts days."""
        firsts = [(column, values[:, 0]) for column, values in self._with_parts(numbers)]
        return [*firsts, *zip(self.categories.values(), codes.T, strict=True)]

    def description(self) -> dict[str, Any]:
        return {
            "missing": sorted(self.missing),
            "numbers": [part for column in self._scaled_columns for part in column.description()],
            "categories": [column.description() for column in self.categories.values()],
        }

    def inputs(self) -> list[Input]:
        columns: list[Column] = [*self._scaled_columns, *self.categories.values()]
        return [replace(one.input(), missing=self.missing, takes_strays=self.takes_strays) for one in columns]

    def example(self, random: Random) -> dict[str, Tensor]:
        numbers = [part for column in self._scaled_columns for part in column.example(random)]
        codes = [column.example(random) for column in self.categories.values()]
        return {"numbers": torch.tensor(numbers), "categories": torch.tensor(codes, dtype=torch.long)}

    def facts(self) -> dict[str, Any]:
        sizes = [column.size for column in self.categories.values()]
        return {
            "num_numbers": len(self.quantiles),
            "quantiles": self.quantiles.float().clone(),
            "category_sizes": sizes,
        }

    def named(self) -> dict[str, Names]:
        return names_in(self._scaled_columns, self.categories.values())

    def state_dict(self) -> dict[str, Any]:
        return {
            "numbers": list(self.numbers),
            "dates": {name: column.order for name, column in self.dates.items()},
            "utc_offsets": {name: column.utc_offset for name, column in self.dates.items()},
            "units": self.units,
            "center": self.center,
            "scale": self.scale,
            "quantiles": self.quantiles,
            "categories": {name: column.known for name, column in self.categories.items()},
            "notation": asdict(self.notation),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.units, self.notation = state["units"], Notation(**state["notation"])
        self.numbers = {name: NumberColumn(name, self.units.get(name, "")) for name in state["numbers"]}
        offsets = state.get("utc_offsets", {})
        self.dates = {name: DateColumn(name, order, offsets.get(name)) for name, order in state["dates"].items()}
        self.categories = {name: CategoryColumn(name, known) for name, known in state["categories"].items()}
        summaries = torch.cat([state["center"], state["scale"], state["quantiles"]], 1)
        for column, summary in self._with_parts(summaries.numpy().T):
            column.summary = summary.T
        self._gather_summaries()

    @property
    def _scaled_columns(self) -> list[NumberColumn]:
        return [*self.numbers.values(), *self.dates.values()]

    def _with_parts(self, values: Floats) -> Iterator[tuple[NumberColumn, Floats]]:
        """Cuts (rows, the parts of all columns) into each column's own."""
        start = 0
        for column in self._scaled_columns:
            yield column, values[:, start : (start := start + len(column.parts))]

    def _gather_summaries(self) -> None:
        rows = [np.empty((0, NUM_QUANTILES + 2), np.float32), *(column.summary for column in self._scaled_columns)]
        self.center, self.scale, self.quantiles = torch.from_numpy(np.vstack(rows)).split([1, 1, NUM_QUANTILES], 1)

    def _fit_kinds(self, table: Table, categorical: Collection[str], known: dict[str, Column]) -> None:
        self.numbers, self.dates, self.categories, self.units = {}, {}, {}, {}
        counts, outcomes = count_cells(table.chunks("typed")), dict[str, list[str]]()
        for name in sorted(counts, key=lambda name: (folded(name), name)):
            contents = Contents.of(counts.pop(name), self.missing)
            self.units |= {name: contents.unit} if contents.unit else {}
            if name != table.label:
                is_categorical = folded(name) in map(folded, categorical)
                kept = kept_column(known.get(folded(name)), name, contents, is_categorical, self.date_order)
                outcome = self._keep(kept) if kept else self._fit_column(table, name, contents, is_categorical)
                outcomes.setdefault(outcome, []).append(name)
        for outcome, names in outcomes.items():
            note(f"{table.path}: {outcome}: {listed(names, 20)}")
        if not self.names:
            raise InputError(f"{table.path}: no column beside {table.label!r} is left to learn from", "data.train")

    def _keep(self, column: Column) -> str:
        if isinstance(column, CategoryColumn):
            self.categories[column.name] = column
            return "read as categories"
        if isinstance(column, DateColumn):
            self.dates[column.name] = column
            return "read as dates"
        self.numbers[column.name] = column
        self.units |= {column.name: column.unit} if column.unit else {}
        return "read as numbers"

    def _fit_column(self, table: Table, name: str, contents: Contents, is_categorical: bool) -> str:
        """Says what became of it."""
        kind = "categories" if is_categorical and len(contents.categories) > 1 else contents.kind
        if not is_categorical:
            kind = "dates" if self.date_order and contents.are_all_dates else kind
            _note_lookalikes(table.path, name, contents, kind)
        if kind == "numbers":
            self.numbers[name] = NumberColumn(name, contents.unit)
        elif kind == "dates":
            order = self.date_order or contents.date_order or _refuse_dates(table, name, contents)
            self.dates[name] = DateColumn(name, order, contents.utc_offset(order))
        elif kind != "categories":
            return f"left out as {kind}"
        elif (column := CategoryColumn.fit(name, contents.categories)).known:
            self.categories[name] = column
        else:
            return "left out, since no value repeats"
        return f"read as {kind}"

    def _orders_in(self, table: Table) -> dict[str, str]:
        return self.date_orders(table.placed_chunks("looked at the dates of"), is_file=True)

    def _read(self, chunks: Iterable[Chunk], numbers: Iterable[str], orders: Mapping[str, str]) -> _Reading:
        readers = {name: self._column(name).reader(self.missing, self.decimal, self.rules) for name in numbers}
        readers |= {name: dates.reader_in(orders[name], self.missing, self.rules) for name, dates in self.dates.items()}
        unseen, parts, start = {name: Found() for name in self.categories}, [], 0
        for chunk in chunks:
            for name, reader in readers.items():
                reader.add(chunk[name])
            codes = np.empty((len(chunk[self.names[0]]), len(self.categories)), np.int16)
            for place, (name, column) in enumerate(self.categories.items()):
                code = column.codes(chunk[name], self.missing)
                codes[:, place] = list(map(code.__getitem__, chunk[name]))
                unseen[name].add(chunk[name], {cell for cell in code if not code[cell]}, start)
            parts.append(codes)
            start += len(codes)
        values = {name: reader.take() for name, reader in readers.items()}
        return _Reading(readers, values, torch.from_numpy(np.concatenate(parts)), unseen)

    def _column(self, name: str) -> NumberColumn:
        """The label's too, if it holds numbers."""
        return self.dates.get(name) or self.numbers.get(name) or NumberColumn(name, self.units.get(name, ""))

    def _read_whole(self, table: Table, with_label: bool, orders: Mapping[str, str]) -> _Reading:
        reading = self._read(table.chunks("encoded"), [*self.numbers, *[table.label] * with_label], orders)
        problems, marked, key = [], {}, None
        for name, reader in reading.readers.items():
            if reader.marks.count:
                marked[name] = reader.marks
            if reader.strays.count:
                (index, cell), count = reader.strays.first[0], reader.strays.count
                stray = f"{table.where(index)}: {self._stray(name, cell)}" + f" (one of {count:,})" * (count > 1)
                if name == table.label:
                    problems.append(f"{stray}; correct it, list it in data.missing, or set data.label_type: classes")
                elif self.takes_strays:
                    note(f"{stray}, so it is read as missing")
                else:
                    fixes = "list it in data.missing, set data.strays: missing, or list the column in data.categorical"
                    problems.append(f"{stray}; correct it, {fixes}")
                    key = "data.strays"
        if problems:
            raise InputError("\n".join(problems[:8]), key)
        if marked:
            index, cell = min(found.first[0] for found in marked.values())
            cells = counted(sum(found.count for found in marked.values()), "cell")
            note(f"{table.where(index)}: {cells} like {shown(cell)} read as missing, in {listed(marked)}")
        return reading

    def _stray(self, name: str, cell: Cell) -> str:
        return f"{shown(cell)} in {name!r} is no {self._column(name).expected(self.decimal)}"

    def _encoded(self, reading: _Reading, where: Where, label: str = "") -> Encoded:
        dates = [reading.values.pop(name) for name in self.dates]
        settled = self.notation.settle(reading.values, where)
        reading.values.clear()
        labels = torch.from_numpy(settled.pop(label)) if label in settled else None
        numbers = np.column_stack([np.empty((len(reading.categories), 0), np.float32), *settled.values(), *dates])
        return Encoded(torch.from_numpy(numbers), reading.categories, labels)

    def _scaled(self, encoded: Encoded) -> Encoded:
        encoded.numbers.sub_(self.center.T).div_(self.scale.T).clamp_(-1e9, 1e9)
        return replace(encoded, numbers=encoded.numbers.float())


def _note_lookalikes(path: DataPath, name: str, contents: Contents, kind: str) -> None:
    cells = contents.dates + contents.numbers + contents.words
    if kind in ("numbers", "categories"):
        note_unread_dates(path, name, cells, kind)
    if kind == "categories":
        note_image_paths(path, name, cells)
        note_lists(path, name, cells)


def _refuse_dates(table: Table, name: str, contents: Contents) -> str:
    raise InputError(
        f"{table.path}: in {name!r}, dates such as {shown(next(iter(contents.dates)))} could have the day or the month"
        " first, or the year; set data.date_order to dmy or mdy, write them like 2024-01-31, or list the column in"
        " data.categorical or data.ignore"
    )
