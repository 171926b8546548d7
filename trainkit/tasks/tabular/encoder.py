"""Turns a table's cells into a model's inputs, in the way that was fitted on train."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from random import Random
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from trainkit.data.columns.category import CategoryColumn
from trainkit.data.columns.cells import Cell
from trainkit.data.columns.date_order import DateOrder, Days
from trainkit.data.columns.inputs import Input
from trainkit.data.columns.number import NUM_QUANTILES, DateColumn, NumberColumn
from trainkit.data.columns.numbers import CellReader, Decimal, Floats, Found, Notation, Where
from trainkit.data.columns.stored.block import Cells
from trainkit.data.columns.stored.table import Block, Table
from trainkit.data.embedded.columns import EmbeddedColumns
from trainkit.data.progress import progress
from trainkit.data.readers.tables.header import folded
from trainkit.data.rules import Rules
from trainkit.engine.storage.axes import Names
from trainkit.errors import InputError, counted, listed, shown
from trainkit.notes import note
from trainkit.tasks.tabular.choosing import choose_columns, contents_of
from trainkit.tasks.tabular.dataset import Arrays
from trainkit.tasks.tabular.label import TableLabels
from trainkit.tasks.tabular.reading import Reading
from trainkit.tasks.tabular.retraining import Column, names_in

_MAX_STRAY_NOTES = 20
_EMBEDDED_ROWS = 2048  # at one time, as each may have 150 kB of pixels


class TableEncoder:
    """Columns are taken in the order of their names, so that their order in a file plays no part."""

    def __init__(
        self,
        missing: Collection[str],
        decimal: Decimal | None,
        date_order: DateOrder | None,
        takes_strays: bool,
        rules: Rules,
        embedded: Sequence[EmbeddedColumns[Any]],
    ) -> None:
        self.embedded = {columns.kind: columns for columns in embedded if columns.names}
        self.is_fitted = False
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
        return [*self.numbers, *self.dates, *self.categories, *self.embedded_names] if self.is_fitted else []

    @property
    def embedded_names(self) -> list[str]:
        return [name for columns in self.embedded.values() for name in columns.names]

    def __contains__(self, name: str) -> bool:
        return name in self.numbers or name in self.dates or name in self.categories or name in self.embedded_names

    def fit(
        self, table: Table, label: TableLabels, names: Iterable[str], categorical: Collection[str], older: Self | None
    ) -> Reading:
        """From the columns of these `names`. One that `older` has keeps its kind, its scaling and its categories."""
        known = {folded(column.name): column for column in older._columns} if older else {}
        names = set(names).difference(self.embedded_names)
        columns = choose_columns(table, names, categorical, known, self.missing, self.date_order)
        for kind, embedded in self.embedded.items():
            note(f"{table.path}: read as {kind}s: {listed(embedded.names, 20)}")
            embedded.fit(table, older.embedded.get(kind) if older else None)
        if not (columns or self.embedded):
            raise InputError(f"{table.path}: no column beside {label.name!r} is left to learn from", "data.train")
        self.numbers = {one.name: one for one in columns if type(one) is NumberColumn}
        self.dates = {one.name: one for one in columns if isinstance(one, DateColumn)}
        self.categories = {one.name: one for one in columns if isinstance(one, CategoryColumn)}
        self.units = {name: unit for name, column in self.numbers.items() if (unit := column.unit)}
        self.units |= {name: unit for name in label.numbers if (unit := contents_of(table, name, self.missing).unit)}
        reading = self._read(table, label, self.trained_orders)
        self.notation = Notation.fit(reading.evidence.values())
        if older and not self.notation.marks:
            self.notation = older.notation
        reading.settle(self.notation)
        for column in self._scaled_columns:
            if isinstance(old := known.get(folded(column.name)), NumberColumn) and type(old) is type(column):
                column.summary = old.summary
            else:
                column.fit(reading.sample(column.name))
        self._gather_summaries()
        return reading

    def read(self, table: Table, label: TableLabels, is_from_train: bool) -> Reading:
        """`is_from_train` is for the rows of the training file, whose dates have no order of their own."""
        blocks = ((block.cells, table[block.start : block.start + block.size].where) for block in table.blocks())
        reading = self._read(table, label, self.trained_orders if is_from_train else self.date_orders(blocks, True))
        reading.settle(self.notation)
        return reading

    def encode(self, reading: Reading, notes_unknown: bool) -> Iterator[Arrays]:
        """A block of rows at a time."""
        table, unknown = reading.table, {name: Found() for name in self.categories}
        values = {column.name: reading.values(column.name) for column in self._scaled_columns}
        with progress(f"encoding {table.path}", "rows", len(table)) as advance:
            for block in table.blocks():
                yield self._arrays(block, lambda name: next(values[name]), unknown)
                advance(block.size)
            for start in range(0, len(table), _EMBEDDED_ROWS) if self.embedded else ():
                rows = table[start : start + _EMBEDDED_ROWS]
                yield from (self._embedded_arrays(block, rows[block.start :].where) for block in rows.blocks())
        for name, found in unknown.items():
            if found.count and notes_unknown:
                index, cell = found.first[0]
                note(
                    f"{table.where(index)}: {name!r} has {counted(found.count, 'cell')} whose category is rare or"
                    f" absent in train, such as {shown(cell)}; each is read as unknown"
                )

    def encode_each(self, block: Block, where: Where, orders: Mapping[str, str] | None) -> Arrays:
        """For prediction: a stray cell is noted and read as missing, and no row depends on another.

        `orders` are those of the dates in the rows' file. Without them, a date against train's order is refused.
        """
        readers = self._readers(self.numbers, orders or self.date_orders([(block.cells, where)], is_file=False))
        values = {name: reader.read(block.cells(name)) for name, reader in readers.items()}
        for name, reader in readers.items():
            for index, cell in reader.strays.first:
                self._num_stray_notes += 1
                if self._num_stray_notes <= _MAX_STRAY_NOTES:
                    last = "; further ones are not listed" if self._num_stray_notes == _MAX_STRAY_NOTES else ""
                    note(f"{where(index)}: {self._stray(name, cell)}, so it is read as missing{last}")
        settled = self.notation.settle_each({name: values[name] for name in self.numbers}, where)
        values |= {name: numbers[:, None] for name, numbers in settled.items()}
        arrays = self._arrays(block, values.__getitem__, unknown := {name: Found() for name in self.categories})
        for name, found in unknown.items():
            if found.count and name not in self._with_unseen:
                self._with_unseen.add(name)
                index, cell = found.first[0]
                note(f"{where(index)}: {shown(cell)} in {name!r} is rare or absent in train; such cells are unknown")
        return arrays | self._embedded_arrays(block, where)

    @property
    def trained_orders(self) -> dict[str, str]:
        return {name: self.date_order or column.order for name, column in self.dates.items()}

    def date_orders(self, blocks: Iterable[tuple[Callable[[str], Cells], Where]], is_file: bool) -> dict[str, str]:
        """By column, for data other than train's. Only a whole file may have an order of its own."""
        if not (self.dates and self.rules.dates_in_any_spelling):
            return self.trained_orders
        days = {name: Days(name) for name in self.dates}
        for cells_of, where in blocks:
            for name, found in days.items():
                found.add(cells_of(name).coded(), where, self.missing)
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
        } | self._of_embedded(lambda columns: columns.description())

    def inputs(self) -> list[Input]:
        plain = [replace(one.input(), missing=self.missing, takes_strays=self.takes_strays) for one in self._columns]
        return plain + [one for columns in self.embedded.values() for one in columns.inputs()]

    def example(self, random: Random) -> dict[str, Tensor]:
        numbers = [part for column in self._scaled_columns for part in column.example(random)]
        codes = [column.example(random) for column in self.categories.values()]
        plain = {"numbers": torch.tensor(numbers), "categories": torch.tensor(codes, dtype=torch.long)}
        return plain | {
            name: torch.from_numpy(it) for name, it in self._of_embedded(lambda one: one.example(random)).items()
        }

    def facts(self) -> dict[str, Any]:
        sizes = [column.size for column in self.categories.values()]
        return {
            "num_numbers": len(self.quantiles),
            "quantiles": self.quantiles.float().clone(),
            "category_sizes": sizes,
        } | self._of_embedded(lambda columns: columns.facts())

    def named(self) -> dict[str, Names]:
        return names_in(self._scaled_columns, self.categories.values()) | self._of_embedded(lambda one: one.named())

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
        } | {kind: columns.state_dict() for kind, columns in self.embedded.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.units, self.notation = state["units"], Notation(**state["notation"])
        self.numbers = {name: NumberColumn(name, self.units.get(name, "")) for name in state["numbers"]}
        for kind in {"text", "image"} & (state.keys() ^ self.embedded.keys()):
            raise InputError(f"the run began with other {kind} columns; set them back, or start a new run", "data")
        for kind, columns in self.embedded.items():
            columns.load_state_dict(state[kind])
        offsets = state.get("utc_offsets", {})
        self.dates = {name: DateColumn(name, order, offsets.get(name)) for name, order in state["dates"].items()}
        self.categories = {name: CategoryColumn(name, known) for name, known in state["categories"].items()}
        summaries = torch.cat([state["center"], state["scale"], state["quantiles"]], 1)
        for column, summary in self._with_parts(summaries.numpy().T):
            column.summary = summary.T
        self._gather_summaries()

    @property
    def _columns(self) -> list[Column]:
        return [*self._scaled_columns, *self.categories.values()]

    @property
    def _scaled_columns(self) -> list[NumberColumn]:
        return [*self.numbers.values(), *self.dates.values()]

    def _with_parts(self, values: Floats) -> Iterator[tuple[NumberColumn, Floats]]:
        """Cuts (rows, the parts of all columns) into each column's own."""
        start = 0
        for column in self._scaled_columns:
            yield column, values[:, start : (start := start + len(column.parts))]

    def _gather_summaries(self) -> None:
        self.is_fitted = True
        rows = [np.empty((0, NUM_QUANTILES + 2), np.float32), *(column.summary for column in self._scaled_columns)]
        self.center, self.scale, self.quantiles = torch.from_numpy(np.vstack(rows)).split([1, 1, NUM_QUANTILES], 1)

    def _readers(self, numbers: Iterable[str], orders: Mapping[str, str]) -> dict[str, CellReader]:
        readers = {name: self._column(name).reader(self.missing, self.decimal, self.rules) for name in numbers}
        of_dates = {name: dates.reader_in(orders[name], self.missing, self.rules) for name, dates in self.dates.items()}
        return {**readers, **of_dates}

    def _column(self, name: str) -> NumberColumn:
        """The label's too, if it holds numbers."""
        return self.dates.get(name) or self.numbers.get(name) or NumberColumn(name, self.units.get(name, ""))

    def _read(self, table: Table, label: TableLabels, orders: Mapping[str, str]) -> Reading:
        reading = Reading(table, self._readers([*self.numbers, *label.numbers], orders))
        problems, marked, key = [], {}, None
        for name, reader in reading.readers.items():
            if reader.marks.count:
                marked[name] = reader.marks
            if reader.strays.count:
                (index, cell), count = reader.strays.first[0], reader.strays.count
                stray = f"{table.where(index)}: {self._stray(name, cell)}" + f" (one of {count:,})" * (count > 1)
                if name in label.numbers:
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

    def _of_embedded(self, get: Callable[[EmbeddedColumns[Any]], Mapping[str, Any]]) -> dict[str, Any]:
        return {key: value for columns in self.embedded.values() for key, value in get(columns).items()}

    def _embedded_arrays(self, block: Block, where: Where) -> Arrays:
        return self._of_embedded(lambda columns: columns.encode(block, where))

    def _arrays(self, block: Block, values_of: Callable[[str], Floats], unknown: Mapping[str, Found]) -> Arrays:
        numbers = np.empty((block.size, len(self.quantiles)), np.float32)
        for column, part in self._with_parts(numbers):
            part[:] = column.scaled(values_of(column.name))
        codes = np.empty((block.size, len(self.categories)), np.int16)
        for place, (name, one) in enumerate(self.categories.items()):
            codes[:, place] = one.encode(block.cells(name), self.missing, unknown[name], block.start)
        return {"numbers": numbers, "categories": codes}
