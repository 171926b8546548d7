"""All that a task predicts: its label columns together, and their targets for a split."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from trainkit.data.columns.coded import Coded
from trainkit.data.columns.label import Spelling, require_known
from trainkit.data.columns.numbers import Notation
from trainkit.data.labels.cells import LabelCells, is_set, members, respelt
from trainkit.data.labels.defaults import default_scores
from trainkit.data.labels.kinds import KINDS, Classes, LabelColumn, LabelSet, Numbers, as_flag, numbers_in
from trainkit.data.labels.options import Kind, LabelOptions, for_column
from trainkit.data.labels.rows import ONLY, Lookup, TargetRows
from trainkit.data.readers.tables.header import folded
from trainkit.data.rules import Rules
from trainkit.engine.storage.axes import Names
from trainkit.errors import InputError, listed
from trainkit.heads import ClassHead, ColumnsHead
from trainkit.heads.columns import LabelHead, mask_key
from trainkit.losses import CLASS_COUNTS
from trainkit.notes import note

FACT_NAMES = ("num_classes", "labels", "unseen_index", "positive_index", "output_parts", "label_columns")
_FOR_NUMBERS = ("rmse", "mae", "pearson", "spearman")
_MEANT_FOR = {"threshold": "two classes or a set", "calibrate": "classes or a set", "positive": "two classes"}


class Targets:
    """Labels are classes, unless the options say otherwise or cells hold several."""

    def __init__(self, options: LabelOptions, rules: Rules) -> None:
        self.options, self.rules = options, rules
        self.columns: list[LabelColumn] = []
        self._older: list[LabelColumn] = []
        self._heads: dict[str, LabelHead] = {}

    @property
    def only(self) -> LabelColumn | None:
        """The one column, unless there are several."""
        return self.columns[0] if len(self.columns) == 1 else None

    @property
    def names(self) -> list[str]:
        """Of the classes or the set. With several columns, `COLUMN/NAME`."""
        return self.only.names if self.only else [f"{one.column}/{name}" for one in self.columns for name in one.names]

    def spelt(self, cells: LabelCells) -> LabelCells:
        """With train's spelling of each label."""
        spellings = {name: Spelling(None, None, self.rules, self._known(name)) for name in self.options.columns}
        columns = {
            name: column.mapped(partial(respelt, spelling=spellings[name])) if self._known(name) else column
            for name, column in cells.columns.items()
        }
        return replace(cells, columns=columns)

    def strata(self, cells: LabelCells) -> Coded[Any] | None:
        """What held-out shares keep the proportions of: the first column of classes."""
        names = (name for name in self.options.columns if self.kind_in(cells, name) == "classes")
        return next((cells.columns[name] for name in names), None)

    def go_on_from(self, older: "Targets") -> None:
        """Before anything is read. A column keeps its kind, its spellings, its labels and its scaling."""
        self._older = older.columns

    def fit(self, cells: LabelCells) -> None:
        options = self.options
        self.require_weights(cells)
        if options.are_flags:
            columns: list[LabelColumn] = [LabelSet("labels", flags=options.columns)]
        else:
            columns = [KINDS[self.kind_in(cells, name)](name) for name in options.columns]
        for column in columns:
            column.fit(cells, options)
        self.adopt(columns)
        if len(columns) > 2 and not options.label_type and all(_is_flag(one) for one in columns):
            note("each label column is 0 or 1, and gets its own scores; data.label_type: set makes them one set")

    def require_weights(self, cells: LabelCells) -> None:
        """Of train."""
        if (name := self.options.weight) and not cells.counts(name):
            raise InputError(f"{cells.path}: there is no column {name!r} with weights; name another", "data.weight")

    def adopt(self, columns: list[LabelColumn]) -> None:
        """Take columns that are fitted."""
        for column in columns:
            if (older := self._older_of(column.column)) and older.kind == column.kind:
                column.follow(older, self.options)
        self._set(columns)

    def encode(self, cells: LabelCells) -> TargetRows:
        encoded = {one.column: one.encode(cells, self.options) for one in self.columns}
        masks = {mask_key(name): mask for name, (_, mask) in encoded.items()}
        parts = {name: targets for name, (targets, _) in encoded.items()}
        return TargetRows({ONLY: parts[self.only.column]} if self.only else parts | masks, self.weights(cells))

    def require_known(self, cells: LabelCells) -> None:
        for one in self.columns:
            present = cells.counts(one.column) if one.names and not self.options.are_flags else {}
            if labels := [label for cell in present for label in members(cell)]:
                require_known(cells.path, labels, one.names)

    def labels_in(self, cells: LabelCells, row: int) -> list[str]:
        """A row's labels, as `names` has them."""
        if self.options.are_flags:
            return [name for name in self.options.columns if as_flag(cells.columns[name][row])]
        found = {one.column: members(cells.columns[one.column][row]) for one in self.columns if one.names}
        return [label if self.only else f"{column}/{label}" for column, labels in found.items() for label in labels]

    def shown(self, cells: LabelCells, row: int) -> str:
        """A row's labels, for a reader."""
        if self.options.are_flags:
            return ", ".join(self.labels_in(cells, row))
        texts = {name: ", ".join(members(cells.columns[name][row])) for name in self.options.columns}
        return "  ".join(text if len(texts) == 1 else f"{name}={text}" for name, text in texts.items())

    @property
    def head(self) -> LabelHead | ColumnsHead:
        return self._heads[self.only.column] if self.only else ColumnsHead(self._heads)

    def facts(self) -> dict[str, Any]:
        if isinstance(self.only, Classes):
            return self._facts_of(self.only)
        parts = {"output_parts": [[one.kind, len(one.outputs)] for one in self.columns]}
        if self.only:
            return self.only.facts() | parts
        labels = [f"{one.column}/{name}" if name else one.column for one in self.columns for name in one.names or [""]]
        by_column = {
            one.column: self._facts_of(one) | ({CLASS_COUNTS: one.counts} if isinstance(one, Classes) else {})
            for one in self.columns
        }
        return {"num_classes": len(labels), "labels": labels, "label_columns": by_column} | parts

    def named(self) -> dict[str, Names]:
        if self.only:
            return {"labels": Names(self.only.outputs, "targets" if isinstance(self.only, Numbers) else "labels")}
        outputs = [f"{folded(one.column)}/{name}" for one in self.columns for name in one.outputs]
        return {"labels": Names(outputs, "labels")}

    def defaults(self, for_classes: Mapping[str, Any], for_numbers: Sequence[str] = _FOR_NUMBERS) -> dict[str, Any]:
        """The loss and the metrics, from the task's own for one column of classes and its metrics for numbers."""
        return default_scores(self.columns, self.head, for_classes, for_numbers)

    def description(self) -> dict[str, Any]:
        """What another program needs to name the outputs."""
        described = {
            one.column: {"labels": one.names or None, **self._heads[one.column].description()} for one in self.columns
        }
        return described[self.only.column] if self.only else {"labels": None, "label_columns": described}

    def state_dict(self) -> dict[str, Any]:
        names = list(self.only.names) if self.only else []
        return {"labels": names, "label_columns": [one.state_dict() for one in self.columns]}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Format 1 has only `labels`. A single column may be given another name, to score a file that has it so."""
        stored = state.get("label_columns") or [{"kind": "classes", "column": "", "names": state["labels"]}]
        columns = [KINDS[one["kind"]](**{key: one[key] for key in one if key != "kind"}) for one in stored]
        trained, named = [name for one in columns for name in one.read_from], self.options.columns
        if len(trained) == len(named) == 1:
            columns[0].column = named[0]
        elif trained != named:
            raise InputError(f"the model predicts {listed(trained)}; name these, in this order", "data.label")
        self._set(columns)

    def kind_in(self, cells: LabelCells, name: str) -> Kind:
        return self._kind(name) or ("set" if any(map(is_set, cells.columns[name].values)) else "classes")

    def _set(self, columns: list[LabelColumn]) -> None:
        options = self.options
        asked = {"threshold": options.threshold, "calibrate": options.calibrate, "positive": options.positive}
        for key, given in asked.items():
            meant = [one for one in columns if for_column(given, one.column)]
            unfit = [one for one in meant if not one.takes(key)]
            if given and (len(unfit) == len(meant) or (unfit and isinstance(given, dict))):
                one = [*unfit, *columns][0]
                held = {"classes": f"{len(one.names)} classes", "set": "one set", "numbers": "numbers"}[one.kind]
                problem = f"is for {_MEANT_FOR[key]}, and {one.column!r} holds {held}"
                raise InputError(f"{problem}; leave it out", f"data.{key}")
        levels = columns[0].levels if len(columns) == 1 and isinstance(columns[0], Numbers) else None
        if options.quantiles and levels is None:
            raise InputError("is for one label column of numbers; see data.label_type", "data.quantiles")
        if (levels or []) != options.levels:
            raise InputError(f"the model was trained for the quantiles {levels}; leave it as it was", "data.quantiles")
        self.columns, self._heads = columns, {one.column: self._head_of(one) for one in columns}

    def _head_of(self, column: LabelColumn) -> LabelHead:
        return column.head(self.options)

    def _kind(self, name: str) -> Kind | None:
        """As far as it is known without the cells."""
        fitted = next((one.kind for one in self.columns if one.column == name), None)
        older = self._older_of(name)
        kept = older.kind if older and folded(older.column) == folded(name) else None
        return fitted or self.options.kind_of(name) or kept

    def _known(self, name: str) -> list[str]:
        column = next((one for one in self.columns if one.column == name), None) or self._older_of(name)
        return column.names if column and name in self.options.columns else []

    def _older_of(self, name: str) -> LabelColumn | None:
        if len(self._older) == 1 and len(self.options.columns) == 1:
            return self._older[0]
        return next((one for one in self._older if folded(one.column) == folded(name)), None)

    def _facts_of(self, column: LabelColumn) -> dict[str, Any]:
        head = self._heads[column.column]
        if isinstance(head, ClassHead) and head.size == 2:
            return column.facts() | {"positive_index": head.positive}
        return column.facts()

    def weights(self, cells: LabelCells) -> Lookup | None:
        """None for a file without the column, whose rows count alike."""
        name = self.options.weight
        if not name or not cells.counts(name):
            return None
        column, weights = cells.columns[name], numbers_in(cells, name, self.options, Notation())
        if odd := [column.values[code] for code in np.flatnonzero(~(weights >= 0))]:
            problem = f"{cells.where(name, odd[0])}: the weight in {name!r} is {odd[0] or 'missing'}"
            raise InputError(f"{problem}; give each row a number of 0 or more", "data.weight")
        if not weights.any():
            raise InputError(f"{cells.path}: every weight in {name!r} is 0, so no row would count", "data.weight")
        return Lookup(weights.astype(np.float32), column.codes)


def _is_flag(column: LabelColumn) -> bool:
    return isinstance(column, Classes) and sorted(map(str, map(as_flag, column.names))) == ["False", "True"]
