"""Turns a table's cells into a model's inputs, in the way that was fitted on train."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trainkit.data.columns.cells import Cell, as_category
from trainkit.data.columns.kinds import MAX_CATEGORIES, Contents, count_cells
from trainkit.data.columns.numbers import Decimal, Floats, Found, Notation, NumberReader, Where, has_two_values
from trainkit.data.columns.rows import Chunk, Table
from trainkit.data.readers.tables.header import folded
from trainkit.errors import InputError, counted, listed, shown
from trainkit.notes import note
from trainkit.tasks.tabular.dataset import Encoded

_NUM_QUANTILES = 257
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

    def __init__(self, missing: Collection[str], decimal: Decimal | None) -> None:
        self.missing, self.decimal = missing, decimal
        self.numbers: list[str] = []
        self.dates: dict[str, str] = {}  # with the order of day, month and year
        self.categories: dict[str, dict[str, int]] = {}
        self.units: dict[str, str] = {}
        self._num_stray_notes = 0
        self._with_unseen: set[str] = set()

    @property
    def names(self) -> list[str]:
        return [*self.numbers, *self.dates, *self.categories]

    def fit(self, table: Table, categorical: Collection[str], with_label: bool) -> Encoded:
        self._fit_kinds(table, categorical)
        reading = self._read_whole(table, with_label)
        self.notation = Notation.fit([values for name, values in reading.values.items() if name not in self.dates])
        encoded = self._encoded(reading, table.where, table.label)
        summaries = np.array([_summary(column) for column in encoded.numbers.numpy().T], np.float32)
        self.center, self.scale, self.quantiles = torch.from_numpy(summaries.reshape(-1, _NUM_QUANTILES + 2)).split(
            [1, 1, _NUM_QUANTILES], 1
        )
        return self._scaled(encoded)

    def encode(self, table: Table, with_label: bool) -> Encoded:
        reading = self._read_whole(table, with_label)
        for name, found in reading.unseen.items():
            if found.count:
                index, cell = found.first[0]
                note(
                    f"{table.where(index)}: {name!r} has {counted(found.count, 'cell')} whose category is rare or"
                    f" absent in train, such as {shown(cell)}; each is read as unknown"
                )
        return self._scaled(self._encoded(reading, table.where, table.label))

    def encode_each(self, chunk: Chunk, where: Where) -> Encoded:
        """For prediction: a stray cell is noted and read as missing, and no row depends on another."""
        reading = self._read([chunk], self.numbers)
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

    def facts(self) -> dict[str, Any]:
        sizes = [len(known) + 1 for known in self.categories.values()]
        return {"num_numbers": len(self.quantiles), "quantiles": self.quantiles.clone(), "category_sizes": sizes}

    def state_dict(self) -> dict[str, Any]:
        state = {name: getattr(self, name) for name in ("numbers", "dates", "units", "center", "scale", "quantiles")}
        return state | {"categories": self.categories, "notation": asdict(self.notation)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.numbers, self.dates, self.categories = state["numbers"], state["dates"], state["categories"]
        self.center, self.scale, self.quantiles = state["center"], state["scale"], state["quantiles"]
        self.units, self.notation = state["units"], Notation(**state["notation"])

    def _fit_kinds(self, table: Table, categorical: Collection[str]) -> None:
        self.numbers, self.dates, self.categories, self.units = [], {}, {}, {}
        counts, outcomes = count_cells(table.chunks("typed")), dict[str, list[str]]()
        for name in sorted(counts, key=lambda name: (folded(name), name)):
            contents = Contents.of(counts.pop(name), self.missing)
            self.units |= {name: contents.unit} if contents.unit else {}
            if name != table.label:
                outcome = self._fit_column(table, name, contents, folded(name) in map(folded, categorical))
                outcomes.setdefault(outcome, []).append(name)
        for outcome, names in outcomes.items():
            note(f"{table.path}: {outcome}: {listed(names, 20)}")
        if not self.names:
            raise InputError(f"{table.path}: no column beside {table.label!r} is left to learn from", "data.train")

    def _fit_column(self, table: Table, name: str, contents: Contents, is_categorical: bool) -> str:
        """Says what became of it."""
        kind = "categories" if is_categorical and len(contents.categories) > 1 else contents.kind
        if kind == "numbers":
            self.numbers.append(name)
        elif kind == "dates":
            self.dates[name] = contents.date_order or _refuse_dates(table, name, contents)
        elif kind != "categories":
            return f"left out as {kind}"
        elif known := _numbered(contents.categories):
            self.categories[name] = known
        else:
            return "left out, since no value repeats"
        return f"read as {kind}"

    def _read(self, chunks: Iterable[Chunk], numbers: list[str]) -> _Reading:
        readers = {
            name: NumberReader(self.missing, self.decimal, self.units.get(name, ""), self.dates.get(name, ""))
            for name in (*numbers, *self.dates)
        }
        unseen, parts, start = {name: Found() for name in self.categories}, [], 0
        for chunk in chunks:
            for name, reader in readers.items():
                reader.add(chunk[name])
            codes = np.empty((len(chunk[self.names[0]]), len(self.categories)), np.int16)
            for place, (name, known) in enumerate(self.categories.items()):
                code = {cell: self._code(cell, known) for cell in set(chunk[name])}
                codes[:, place] = list(map(code.__getitem__, chunk[name]))
                unseen[name].add(chunk[name], {cell for cell in code if not code[cell]}, start)
            parts.append(codes)
            start += len(codes)
        values = {name: reader.take() for name, reader in readers.items()}
        return _Reading(readers, values, torch.from_numpy(np.concatenate(parts)), unseen)

    def _code(self, cell: Cell, known: dict[str, int]) -> int:
        category = as_category(cell)
        return known.get("" if category in self.missing else category, 0)

    def _read_whole(self, table: Table, with_label: bool) -> _Reading:
        reading = self._read(table.chunks("encoded"), [*self.numbers, *[table.label] * with_label])
        problems, marked = [], {}
        for name, reader in reading.readers.items():
            if reader.marks.count:
                marked[name] = reader.marks
            if reader.strays.count:
                (index, cell), count = reader.strays.first[0], reader.strays.count
                other = "set data.label_type: classes" if name == table.label else "list the column in data.categorical"
                problems.append(
                    f"{table.where(index)}: {self._stray(name, cell)}{f' (one of {count:,})' if count > 1 else ''};"
                    f" correct it, list it in data.missing, or {other}"
                )
        if problems:
            raise InputError("\n".join(problems[:8]))
        if marked:
            index, cell = min(found.first[0] for found in marked.values())
            cells = counted(sum(found.count for found in marked.values()), "cell")
            note(f"{table.where(index)}: {cells} like {shown(cell)} read as missing, in {listed(marked)}")
        return reading

    def _stray(self, name: str, cell: Cell) -> str:
        notation = f" with a decimal {self.decimal}" if self.decimal else ""
        return (
            f"{shown(cell)} in {name!r} is no {'date like the others' if name in self.dates else 'number' + notation}"
        )

    def _encoded(self, reading: _Reading, where: Where, label: str = "") -> Encoded:
        dates = [reading.values.pop(name) for name in self.dates]
        settled = self.notation.settle(reading.values, where)
        reading.values.clear()
        labels = torch.from_numpy(settled.pop(label)) if label in settled else None
        numbers = np.column_stack([np.empty((len(reading.categories), 0), np.float32), *settled.values(), *dates])
        return Encoded(torch.from_numpy(numbers), reading.categories, labels)

    def _scaled(self, encoded: Encoded) -> Encoded:
        encoded.numbers.sub_(self.center.T).div_(self.scale.T).clamp_(-1e9, 1e9)
        return encoded


def _numbered(counts: Counter[str]) -> dict[str, int]:
    """From 1. Those seen once stay unknown, which teaches the model what to make of an unknown one."""
    common = (category for category, count in counts.most_common(MAX_CATEGORIES) if count > 1)
    return {category: number for number, category in enumerate(common, 1)}


def _summary(column: Floats) -> list[float]:
    """A center and a scale that outliers do not move, then the quantiles of the scaled values."""
    values = column[~np.isnan(column)].astype(float)
    low, center, high = np.percentile(values, [10, 50, 90])
    scale = max((high - low) / 2.56 or values.std() or 1, 1e-30)  # for a normal distribution, its deviation
    distinct, counts = np.unique(values, return_counts=True)
    weights = np.sqrt(counts)  # so that one common value, such as 0, does not take most of the quantiles
    ranks = weights.cumsum() - weights / 2
    quantiles = np.interp(np.linspace(ranks[0], ranks[-1], _NUM_QUANTILES), ranks, distinct)
    return [center, scale, *((quantiles - center) / scale).clip(-1e9, 1e9)]


def _refuse_dates(table: Table, name: str, contents: Contents) -> str:
    raise InputError(
        f"{table.path}: in {name!r}, dates such as {shown(next(iter(contents.dates)))} could have the day or the month"
        " first; write them like 2024-01-31, or list the column in data.categorical or data.ignore"
    )
