"""The label cells of a file, each column as its different values and a code for each row."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from trainkit.data.cache import Writer
from trainkit.data.columns.cells import Cell, as_category, as_cell, is_usual_mark
from trainkit.data.columns.coded import Coded, Indices
from trainkit.data.columns.label import Spelling
from trainkit.data.labels.options import Kind, LabelOptions
from trainkit.data.readers.records import Dropped, as_text
from trainkit.data.readers.shards import DataPath, where
from trainkit.data.readers.tables.header import folded
from trainkit.data.rules import Rules
from trainkit.data.splits.seen import hashes
from trainkit.errors import InputError, listed

if TYPE_CHECKING:
    from trainkit.data.readers.tables.batch import Batch


_MEMBER = "\x1f"  # opens a cell that is a set, and stands between its labels
_BRACKETED = re.compile(r"\[(.*)\]", re.DOTALL)
_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|([^,\s][^,]*)""")


def is_set(cell: Cell) -> bool:
    return isinstance(cell, str) and cell.startswith(_MEMBER)


def respelt(cell: Cell, spelling: Spelling) -> Cell:
    if is_set(cell):
        return _as_set(map(spelling, members(cell)))
    return cell if (label := str(spelling(str(cell)))) == str(cell) else label


def _as_set(labels: Iterable[str | None]) -> str:
    return _MEMBER + _MEMBER.join(sorted(set(filter(None, labels))))


def members(cell: Cell) -> list[str]:
    """The labels of a set, or the one label of any other cell."""
    return [label for label in str(cell).split(_MEMBER) if label]


@dataclass(frozen=True)
class LabelCells:
    path: DataPath
    lines: Indices
    columns: Mapping[str, Coded[Cell]]  # the column of weights too; "" is a missing cell

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Any) -> "LabelCells":
        return LabelCells(self.path, self.lines[rows], {name: cells.take(rows) for name, cells in self.columns.items()})

    def hashes(self) -> NDArray[np.uint64]:
        """Of each row's cells together."""
        each = (hashes(list(map(str, cells.values)))[cells.codes] for cells in self.columns.values())
        return reduce(lambda earlier, later: earlier * np.uint64(1_000_003) + later, each)

    def write(self, out: Writer) -> dict[str, list[Cell]]:
        """Into the cache. Gives the values to keep beside the arrays."""
        out.append("lines", self.lines.astype(np.int64))
        out.append("labels", np.stack([cells.codes for cells in self.columns.values()], 1))
        return {name: cells.values for name, cells in self.columns.items()}

    @classmethod
    def of(cls, path: DataPath, arrays: Mapping[str, Any], values: Mapping[str, list[Cell]]) -> "LabelCells":
        columns = {name: Coded(values[name], codes) for name, codes in zip(values, arrays["labels"].T, strict=True)}
        return cls(path, arrays["lines"], columns)

    def counts(self, name: str) -> dict[Cell, int]:
        """Of the cells that are not missing."""
        column = self.columns[name]
        return {cell: count for cell, count in zip(column.values, column.counts().tolist(), strict=True) if cell != ""}

    def where(self, name: str, cell: Cell) -> str:
        """The first row that has it."""
        column = self.columns[name]
        return where(self.path, int(self.lines[np.argmax(column.codes == column.values.index(cell))]))


class LabelReading:
    """One file, a batch at a time. It depends on nothing that was fitted, so its result can be cached."""

    def __init__(self, path: DataPath, options: LabelOptions, rules: Rules) -> None:
        self.path, self.options = path, options
        self.spellings = {name: Spelling(options.skip_labels, options.label_map, rules, ()) for name in options.columns}
        self._parts: dict[str, list[Coded[Cell]]] = {}
        self._lines: list[Indices] = []
        self._dropped = Dropped(path)

    def keep(self, batch: "Batch") -> "Batch":
        """Without the rows that have no label."""
        read = {name: self._column(batch, name, name) for name in self.options.columns}
        filled = [np.array([cell != "" for cell in cells.values])[cells.codes] for cells in read.values()]
        are_kept = np.any(filled, 0) | self.options.are_flags
        if weight := self.options.weight:
            spelt = next((name for name in batch.names if folded(name) == folded(weight)), weight)
            read[weight] = self._column(batch, weight, spelt)
        if not are_kept.all():
            self._count_dropped(batch.take(~are_kept))
            batch, read = batch.take(are_kept), {name: cells.take(are_kept) for name, cells in read.items()}
        for name, cells in read.items():
            self._parts.setdefault(name, []).append(cells)
        self._lines.append(batch.lines)
        return batch

    def finish(self) -> LabelCells:
        self._dropped.report()
        if not sum(map(len, self._lines)):
            raise InputError(f"{self.path}: no row has a label in {self._columns_text} that can be used")
        columns = {name: Coded.joined(parts) for name, parts in self._parts.items()}
        return LabelCells(self.path, np.concatenate(self._lines), columns)

    @property
    def _columns_text(self) -> str:
        return listed(map(repr, self.options.columns))

    def _column(self, batch: "Batch", name: str, spelt: str) -> Coded[Cell]:
        (values, codes), cells = batch.distinct(spelt), list[Cell]()
        is_plain = name == self.options.weight or self.options.are_flags
        try:
            cells.extend(as_cell(value) if is_plain else self._label(name, value) for value in values)
        except ValueError as error:
            raise InputError(f"{batch.where(int(np.argmax(codes == len(cells))))}: {name!r} {error}") from None
        merged = Coded.of(cells)
        return Coded(merged.values, merged.codes[codes])

    def _label(self, name: str, value: Any) -> Cell:
        kind, spelling = self.options.kind_of(name), self.spellings[name]
        if (items := self._items(value, kind)) is not None:
            return _as_set(spelling(item) for item in items if not self._is_missing(item, kind))
        label, cell = spelling(as_text(value)), as_cell(value)
        if not label or self._is_missing(label, kind):
            return ""
        return cell if isinstance(cell, float) and label == str(cell) else label

    def _items(self, value: Any, kind: Kind | None) -> list[str] | None:
        """None if the cell is no set. An empty cell is the empty set, unless it may stand for one column of several."""
        if kind not in (None, "set"):
            return None
        if isinstance(value, list | tuple):
            return list(map(as_text, value))
        text, separator = as_text(value), self.options.label_separator
        if kind is None:
            return list(map(str.strip, text.split(separator))) if separator and separator in text else None
        if not text:
            return [] if len(self.options.columns) == 1 and (separator or value is not None) else None
        if (inside := _BRACKETED.fullmatch(text)) and separator in (None, ","):  # a list that was saved as text
            return ["".join(groups).strip() for groups in _ITEM.findall(inside[1])]
        return list(map(str.strip, text.split(separator))) if separator else [text]

    def _is_missing(self, label: str, kind: Kind | None) -> bool:
        is_named = bool(self.options.missing) and as_category(label) in self.options.missing
        return is_named or (kind == "numbers" and is_usual_mark(label))

    def _count_dropped(self, batch: "Batch") -> None:
        name, *others = self.options.columns
        values, codes = batch.distinct(name)
        for code, first, count in zip(*np.unique(codes, return_index=True, return_counts=True), strict=True):
            label = "" if others else self.spellings[name](text := as_text(values[code]))
            if label is None:
                reason = f"with the label {text!r}, as data.skip_labels says"
            else:
                reason = f"with {f'the missing value {label!r}' if label else 'nothing'} in {self._columns_text}"
            self._dropped.add(int(batch.lines[first]), reason, int(count))
