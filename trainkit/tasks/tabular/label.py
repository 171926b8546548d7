"""The column of a table that is predicted: classes, or numbers."""

from collections import Counter
from collections.abc import Collection, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from trainkit.data.columns.cells import Cell, as_category, is_usual_mark
from trainkit.data.columns.coded import Coded, first_rows
from trainkit.data.columns.kinds import Contents, LabelType, count_cells
from trainkit.data.columns.label import LabelMap, Labels, SkipLabels, Spelling, require_known
from trainkit.data.columns.stored.block import Cells, CodedCells
from trainkit.data.columns.stored.table import Table
from trainkit.data.readers.records import Dropped
from trainkit.data.readers.tables.header import folded
from trainkit.data.rules import Rules
from trainkit.engine.storage.axes import Names
from trainkit.errors import InputError
from trainkit.heads import Head, NumberHead
from trainkit.notes import note
from trainkit.tasks.tabular.reading import Reading

_MOST_DEVIATIONS = 1000  # of the labels' mean from 0, at which float32 still has four digits for their spread


class LabelColumn:
    """Labels that are numbers are read with the table's other numbers, since they share its decimal mark."""

    def __init__(
        self,
        name: str,
        kind: LabelType | None,
        skip: SkipLabels,
        renamed: LabelMap,
        missing: Collection[str],
        rules: Rules,
    ) -> None:
        self.name, self.kind, self.skip, self.renamed = name, kind, skip, renamed
        self.missing, self.rules = missing, rules
        self.classes = Labels()
        self.scaling: dict[str, float] = {}  # of numbers, once fitted

    @property
    def numbers(self) -> list[str]:
        """The columns to be read as numbers."""
        return [self.name] if self.kind == "numbers" else []

    def labeled(self, table: Table, dropped: Dropped) -> Table:
        """The rows that have a label which is not to be skipped, with their labels renamed."""
        self.kind = self.kind or self._kind_in(table)
        spelling, is_kept = self._spelling(), np.ones(len(table), bool)
        stay_as_they_are = self.kind == "numbers" and not (self.skip or self.renamed)
        for block in table.blocks():
            cells = block.cells(self.name)
            rows, coded = cells.others(self.missing) if stay_as_they_are else (np.arange(block.size), cells.coded())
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

    def strata(self, table: Table) -> Coded[Cell] | None:
        return Coded.joined(cells.coded() for cells in table.cells(self.name)) if self.kind == "classes" else None

    def follow(self, older: "LabelColumn") -> None:
        """Before the table is read. The same column stays classes or numbers."""
        self.kind = self.kind or (older.kind if folded(self.name) == folded(older.name) else None)
        self.classes = older.classes  # for their spellings

    def fit_classes(self, table: Table, older: "LabelColumn | None") -> None:
        self.classes, self.scaling = Labels(), {}
        if self.kind == "classes":
            labels = table.texts(self.name)
            counts = Counter(dict(zip(labels.values, labels.counts().tolist(), strict=True)))
            lines = dict(zip(labels.values, map(table.line, first_rows(labels.codes)), strict=True))
            self.classes = Labels.of_counts(table.path, counts, lines)
            if older and not older.scaling:
                self.classes = self.classes.after(older.classes, self.skip, self.renamed)

    def fit_numbers(self, reading: Reading, older: "LabelColumn | None") -> None:
        """The same column keeps its scaling."""
        if not self.numbers:
            return
        path, targets = reading.table.path, torch.from_numpy(np.concatenate([*reading.values(self.name)])[:, 0])
        if targets.min() == targets.max():
            raise InputError(f"{path}: every training label is {targets[0]:g}; name another", "data.label")
        self.scaling = {"target_mean": targets.double().mean().item(), "target_std": targets.double().std().item()}
        if older and folded(self.name) == folded(older.name):
            self.scaling = older.scaling or self.scaling
        if offset := self.offset:
            note(f"{self.name!r} is large beside its spread, so the model and its loss get it less {offset:.16g}")

    def require_known(self, table: Table) -> None:
        if not self.scaling:
            require_known(table.path, table.texts(self.name).values, self.classes.names)

    def encode(self, reading: Reading) -> Iterator[NDArray[Any]]:
        """The targets, in one or several parts."""
        if self.scaling:
            for values in reading.values(self.name):
                yield (torch.from_numpy(values[:, 0]) - self.offset).float().numpy()
        else:
            yield self.classes.numbered(reading.table.texts(self.name), reading.table.where)

    @property
    def offset(self) -> float:
        """What is taken from labels such as timestamps, which float32 could not tell apart."""
        mean, std = self.scaling.get("target_mean", 0.0), self.scaling.get("target_std", 0.0)
        return float(mean) if self.rules.exact_numbers and abs(mean) > _MOST_DEVIATIONS * std else 0.0

    @property
    def head(self) -> Head:
        return NumberHead(self.offset) if self.scaling else self.classes.head

    def facts(self) -> dict[str, Any]:
        if not self.scaling:
            return self.classes.facts()
        return {"num_targets": 1, **self.scaling, "target_mean": self.scaling["target_mean"] - self.offset}

    def defaults(self) -> dict[str, Any]:
        if not self.scaling:
            return {"loss": "cross_entropy", "metrics": ["accuracy", "macro_f1", "auroc"]}
        # As a share of the target's variance, so that gradients are of one size whatever its unit.
        loss = {"type": "mse", "weight": float(f"{self.scaling['target_std'] ** -2:.3g}")}
        return {"loss": loss, "metrics": ["rmse", "mae", "r2"]}

    def named(self) -> dict[str, Names]:
        if self.scaling:
            return {"labels": Names([f"number in {folded(self.name)}"], "targets")}
        return self.classes.named()

    def description(self) -> dict[str, Any]:
        return {"labels": self.classes.names or None, **({"offset": self.offset} if self.offset else {})}

    def state_dict(self) -> dict[str, Any]:
        return {"labels": list(self.classes.names), "target": self.scaling}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.classes, self.scaling = Labels(state["labels"]), state["target"]
        self.kind = "numbers" if self.scaling else "classes"

    def _spelling(self) -> Spelling:
        return Spelling(self.skip, self.renamed, self.rules, self.classes.names)

    def _why_dropped(self, spelling: Spelling, cell: Cell) -> str:
        if (label := spelling(text := str(cell).strip())) is None:
            return f"with the label {text!r}, as data.skip_labels says"
        if not label:
            return f"with nothing in {self.name!r}"
        is_named = bool(self.missing) and as_category(label) in self.missing
        is_missing = is_named or (self.kind == "numbers" and is_usual_mark(label))
        return f"with the missing value {label!r} in {self.name!r}" if is_missing else ""

    def _kind_in(self, table: Table) -> LabelType:
        """From the whole file, since it decides how shares are held out."""
        spelling, counts, path = self._spelling(), Counter[Cell](), table.path
        for cell, count in count_cells(table.cells(self.name)).items():
            counts[_label(spelling, cell)] += count
        del counts[""]
        contents = Contents.of(counts, self.missing)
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
