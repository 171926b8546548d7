"""The labels of a table, which are classes or numbers as their values show."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch

from trainkit.data.columns.cells import Cell, as_category, is_usual_mark
from trainkit.data.columns.coded import Coded, first_rows
from trainkit.data.columns.kinds import Contents, count_cells
from trainkit.data.columns.label import Spelling
from trainkit.data.columns.stored.block import Cells, CodedCells
from trainkit.data.columns.stored.table import Table
from trainkit.data.labels.cells import LabelCells, LabelReading, is_set
from trainkit.data.labels.kinds import LabelColumn, Numbers, offset_for
from trainkit.data.labels.options import Kind, LabelOptions
from trainkit.data.labels.rows import ONLY, Lookup, TargetRows
from trainkit.data.labels.targets import Targets
from trainkit.data.readers.records import Dropped
from trainkit.data.readers.shards import DataPath
from trainkit.data.readers.tables.batch import Batch
from trainkit.data.readers.tables.header import folded
from trainkit.data.rules import Rules
from trainkit.errors import InputError
from trainkit.heads import NumberHead
from trainkit.heads.columns import LabelHead
from trainkit.notes import note
from trainkit.tasks.tabular.reading import Reading

_FOR_CLASSES = {"loss": {"type": "cross_entropy"}, "metrics": ["accuracy", "macro_f1", "auroc"]}


class TableLabels(Targets):
    """A single column of classes or numbers stays in the table, since it may have millions of different cells.

    Its numbers are read with the table's others, whose decimal mark they share, and the model gives them in their own
    units. Sets and several columns are read beside the table, as in every task.
    """

    def __init__(self, options: LabelOptions, rules: Rules) -> None:
        super().__init__(options, rules)
        self.name = options.columns[0]
        self._found: Kind | None = None  # by the single column's values
        self._beside: dict[str, LabelCells] = {}  # by file

    @property
    def numbers(self) -> list[str]:
        """The columns to be read with the inputs."""
        return [self.name] if len(self.options.columns) == 1 and self._kind(self.name) == "numbers" else []

    def read(self, path: DataPath, batches: Iterator[Batch], keeps: Callable[[str], bool], dropped: Dropped) -> Table:
        """The rows that have a label, with the columns that `keeps` accepts."""
        first = next(batches)
        batches, kind = chain([first], batches), self._kind(self.name)
        has_lists = kind is None and any(isinstance(cell, list) for cell in first.distinct(self.name)[0])
        if len(self.options.columns) == 1 and kind != "set" and not has_lists:
            taken = set(map(folded, self.options.taken))
            return self._labeled(Table.of(path, batches, lambda name: folded(name) in taken or keeps(name)), dropped)
        reading = LabelReading(path, self.options, self.rules)
        table = Table.of(path, filter(len, map(reading.keep, batches)), keeps)
        dropped.report()
        self._beside[str(path)] = self.spelt(reading.finish())
        return table

    def cells(self, table: Table, with_numbers: bool = False) -> LabelCells:
        if (whole := self._beside.get(str(table.path))) is not None:
            return whole.take(np.searchsorted(whole.lines, table.lines))
        spelt = {folded(name): name for name in table.names}
        columns = {
            name: Coded.joined(cells.coded() for cells in table.cells(spelt.get(folded(name), name)))
            for name in self.options.taken
            if with_numbers or name not in self.numbers
        }
        return LabelCells(table.path, table.lines, columns)

    def classes_in(self, table: Table) -> Coded[Cell] | None:
        return None if self.numbers else self.strata(self.cells(table))

    def fit_numbers(self, reading: Reading) -> None:
        self.require_weights(self.cells(reading.table))
        values = np.concatenate([*reading.values(self.name)])[:, 0]
        column = Numbers(self.name, levels=self.options.levels)
        column.fit_values(reading.table.path, torch.from_numpy(values), self.rules.exact_numbers)
        self.adopt([column])

    def encode_table(self, reading: Reading) -> TargetRows:
        cells = self.cells(reading.table)
        if not isinstance(column := self.only, Numbers):
            return self.encode(cells)
        parts = [(torch.from_numpy(part[:, 0]) - column.offset).float().numpy() for part in reading.values(self.name)]
        return TargetRows({ONLY: Lookup(np.concatenate(parts))}, self.weights(cells))

    def kind_in(self, cells: LabelCells, name: str) -> Kind:
        if self._kind(name) or any(map(is_set, cells.columns[name].values)):
            return super().kind_in(cells, name)
        return Contents.of(cells.counts(name), self.options.missing).label_type

    def fit(self, cells: LabelCells) -> None:
        super().fit(cells)
        guessed = [f"{one.column!r} as {one.kind}" for one in self.columns if not self.options.kind_of(one.column)]
        if guessed and not self.only:
            note(f"{cells.path}: the labels are read so: {', '.join(guessed)}; data.label_type decides")

    def facts(self) -> dict[str, Any]:
        if isinstance(column := self.only, Numbers) and not column.levels:
            return {"num_targets": 1, "target_mean": column.mean - column.offset, "target_std": column.std}
        return super().facts()

    def scores(self) -> dict[str, Any]:
        return self.defaults(_FOR_CLASSES, ("rmse", "mae", "r2"))

    def state_dict(self) -> dict[str, Any]:
        column = self.only
        scaling = {"target_mean": column.mean, "target_std": column.std} if isinstance(column, Numbers) else {}
        return super().state_dict() | {"target": scaling}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if (scaling := state["target"]) and not state.get("label_columns"):  # format 1
            mean, std = scaling["target_mean"], scaling["target_std"]
            offset = offset_for(mean, std) if self.rules.exact_numbers else 0.0
            state = {"label_columns": [Numbers(self.name, mean=mean, std=std, offset=offset).state_dict()]}
        super().load_state_dict(state)

    def _head_of(self, column: LabelColumn) -> LabelHead:
        if isinstance(column, Numbers) and len(self.options.columns) == 1 and not column.levels:
            return NumberHead(column.offset)
        return super()._head_of(column)

    def _kind(self, name: str) -> Kind | None:
        return super()._kind(name) or self._found

    def _labeled(self, table: Table, dropped: Dropped) -> Table:
        """The rows that have a label which is not to be skipped, with their labels renamed."""
        self._found = self._kind(self.name) or self._kind_in(table)
        spelling, is_kept = self._spelling(), np.ones(len(table), bool)
        stay_as_they_are = self.numbers and not (self.options.skip_labels or self.options.label_map)
        for block in table.blocks():
            cells = block.cells(self.name)
            rows, coded = (
                cells.others(self.options.missing) if stay_as_they_are else (np.arange(block.size), cells.coded())
            )
            reasons = coded.mapped(partial(self._why_dropped, self._spelling() if stay_as_they_are else spelling))
            for reason, first, count in zip(reasons.values, first_rows(reasons.codes), reasons.counts(), strict=True):
                if reason:
                    dropped.add(table.line(block.start + rows[first]), reason, int(count))
            is_kept[block.start + rows] = np.array([not reason for reason in reasons.values], bool)[reasons.codes]
        dropped.report()
        if not is_kept.any():
            raise InputError(f"{table.path}: no row has a label in {self.name!r} that can be used")
        table = table if is_kept.all() else table[np.flatnonzero(is_kept).astype(np.int32)]
        return table if stay_as_they_are else table.converted(self.name, partial(_renamed, spelling))

    def _spelling(self) -> Spelling:
        return Spelling(self.options.skip_labels, self.options.label_map, self.rules, self._known(self.name))

    def _why_dropped(self, spelling: Spelling, cell: Cell) -> str:
        if (label := spelling(text := str(cell).strip())) is None:
            return f"with the label {text!r}, as data.skip_labels says"
        if not label:
            return f"with nothing in {self.name!r}"
        is_named = bool(self.options.missing) and as_category(label) in self.options.missing
        is_missing = is_named or (self._kind(self.name) == "numbers" and is_usual_mark(label))
        return f"with the missing value {label!r} in {self.name!r}" if is_missing else ""

    def _kind_in(self, table: Table) -> Kind:
        """From the whole file, since it decides how shares are held out."""
        spelling, counts, path = self._spelling(), Counter[Cell](), table.path
        for cell, count in count_cells(table.cells(self.name)).items():
            counts[_label(spelling, cell)] += count
        del counts[""]
        contents = Contents.of(counts, self.options.missing)
        if contents.kind == "dates" and not contents.numbers:
            note(f"{path}: the dates in {self.name!r} are read as classes; to predict a time, write it as a number")
        elif contents.kind in ("numbers", "dates") and len(contents.numbers) > 2:
            note(f"{path}: the labels in {self.name!r} are read as {contents.label_type}; data.label_type decides")
        return contents.label_type


def _label(spelling: Spelling, cell: Cell) -> Cell:
    """Empty if there is none, or it is skipped. A typed number stays one, since its decimal mark is in no doubt."""
    label = spelling(str(cell).strip()) or ""
    return cell if isinstance(cell, float) and label == str(cell) else label


def _renamed(spelling: Spelling, cells: Cells) -> Cells:
    return CodedCells(cells.coded().mapped(partial(_label, spelling)))
