"""The kinds of label: each fits itself on a whole column, encodes one, and has a head and default scores."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from trainkit.data.columns.cells import as_number, is_usual_mark
from trainkit.data.columns.coded import first_rows
from trainkit.data.columns.label import label_order, note_slips, note_unseen, with_older
from trainkit.data.columns.numbers import Evidence, Floats, Notation, with_mark
from trainkit.data.labels.cells import LabelCells, members
from trainkit.data.labels.options import Kind, LabelOptions, for_column
from trainkit.data.labels.rows import Lookup
from trainkit.data.readers.tables.header import folded
from trainkit.errors import InputError, counted, listed, shown, suggest
from trainkit.heads import ClassHead, NumberHead, SetHead
from trainkit.heads.columns import LabelHead
from trainkit.heads.fitting import Asked
from trainkit.heads.head import IGNORED
from trainkit.heads.quantiles import QuantileHead
from trainkit.notes import note

_MOST_DEVIATIONS = 1000  # of the labels' mean from 0, at which float32 still has four digits for their spread
_FLAGS = dict.fromkeys(["1", "1.0", "true", "yes", "y", "x"], True) | dict.fromkeys(
    ["0", "0.0", "false", "no", "n", ""], False
)


@dataclass
class LabelColumn(ABC):
    """Its fields are its state."""

    kind: ClassVar[Kind]
    column: str
    names: list[str] = field(default_factory=list)

    @property
    def outputs(self) -> Sequence[Hashable]:
        """What each of its outputs is known by, from one run to the next."""
        return self.names

    @property
    def read_from(self) -> list[str]:
        return [self.column]

    @abstractmethod
    def fit(self, cells: LabelCells, options: LabelOptions) -> None: ...

    @abstractmethod
    def follow(self, older: Self, options: LabelOptions) -> None:
        """After `fit`: keep what the weights of an earlier run count on."""

    @abstractmethod
    def encode(self, cells: LabelCells, options: LabelOptions) -> tuple[Lookup, Lookup]:
        """The targets, and whether each sample has one."""

    @abstractmethod
    def head(self, options: LabelOptions) -> LabelHead: ...

    @abstractmethod
    def takes(self, option: str) -> bool:
        """Whether `threshold`, `calibrate` or `positive` means anything for it."""

    def facts(self) -> dict[str, Any]:
        return {"num_classes": len(self.outputs), "labels": list(map(str, self.outputs))}

    def state_dict(self) -> dict[str, Any]:
        return {"kind": self.kind, **asdict(self)}

    def _filled(self, cells: LabelCells) -> Lookup:
        column = cells.columns[self.column]
        return Lookup(np.array([cell != "" for cell in column.values]), column.codes)


@dataclass
class Classes(LabelColumn):
    kind: ClassVar[Kind] = "classes"
    counts: list[int] = field(default_factory=list)  # in train

    def fit(self, cells: LabelCells, options: LabelOptions) -> None:
        column = cells.columns[self.column].mapped(str)
        counts = Counter({label: n for label, n in zip(column.values, column.counts().tolist(), strict=True) if label})
        first_lines = dict(zip(column.values, cells.lines[first_rows(column.codes)].tolist(), strict=True))
        if len(counts) < 2:
            among = f" in {self.column!r}" * (len(options.columns) > 1)
            problem = f"{cells.path}: every training label{among} is {shown(next(iter(counts), ''))}"
            raise InputError(f"{problem}; name a column with two or more", "data.label")
        note_slips(cells.path, counts, first_lines)
        self.names = sorted(counts, key=label_order)
        self.counts = [counts[name] for name in self.names]

    def follow(self, older: Self, options: LabelOptions) -> None:
        counts = dict(zip(self.names, self.counts, strict=True))
        self.names = with_older(self.names, older.names, options.skip_labels, options.label_map)
        self.counts = [counts.get(name, 0) for name in self.names]

    def encode(self, cells: LabelCells, options: LabelOptions) -> tuple[Lookup, Lookup]:
        column, numbers = cells.columns[self.column], {name: number for number, name in enumerate(self.names)}
        if unseen := {cell: count for cell, count in cells.counts(self.column).items() if str(cell) not in numbers}:
            note_unseen(cells.where(self.column, next(iter(unseen))), sum(unseen.values()), map(str, unseen))
        targets = np.array([numbers.get(str(cell), IGNORED) for cell in column.values])
        return Lookup(targets, column.codes), self._filled(cells)

    def head(self, options: LabelOptions) -> ClassHead:
        if len(self.names) != 2:
            return ClassHead(self.names, Asked(None, options.calibrate))
        asked = Asked(for_column(options.threshold, self.column), options.calibrate)
        return ClassHead(self.names, asked, self._number_of(for_column(options.positive, self.column)))

    def takes(self, option: str) -> bool:
        return option == "calibrate" or len(self.names) == 2

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"unseen_index": IGNORED}

    def _number_of(self, positive: str | None) -> int:
        if positive is None:
            return int(not self.counts or self.counts[1] <= self.counts[0])
        for spelt in (self.names, [name.lower() for name in self.names]):
            if positive in spelt:
                return spelt.index(positive)
        problem = f"{self.column!r} has no class {shown(positive)} in train"
        raise InputError(f"{problem}; {suggest(positive, self.names)}", "data.positive")


@dataclass
class LabelSet(LabelColumn):
    """In one column, or where there are `flags`, in a column of 0 and 1 for each label."""

    kind: ClassVar[Kind] = "set"
    priors: list[float] = field(default_factory=list)  # each label's log-odds in train
    flags: list[str] = field(default_factory=list)

    @property
    def read_from(self) -> list[str]:
        return self.flags or [self.column]

    def fit(self, cells: LabelCells, options: LabelOptions) -> None:
        if self.flags:
            self.names, size = list(self.flags), len(cells)
            counts = Counter(dict(zip(self.flags, self._flag_rows(cells).sum(0).tolist(), strict=True)))
        else:
            present, counts = cells.counts(self.column), Counter()
            for cell, count in present.items():
                counts.update(dict.fromkeys(members(cell), count))
            self.names, size = sorted(counts, key=label_order), sum(present.values())
        if len(self.names) < 2:
            problem = f"{cells.path}: a set needs two or more labels, and {self.column!r} has {len(self.names)}"
            raise InputError(f"{problem}; check data.label_separator", "data.label")
        if lone := [name for name in self.names if counts[name] < 2]:
            some = listed(map(shown, lone), 4)
            note(f"{cells.path}: {counted(len(lone), 'label')} with at most one training sample ({some})")
        self.priors = [math.log((counts[name] + 1) / (size - counts[name] + 1)) for name in self.names]

    def follow(self, older: Self, options: LabelOptions) -> None:
        priors = dict(zip([*self.names, *older.names], [*self.priors, *older.priors], strict=True))
        if not self.flags:
            self.names = with_older(self.names, older.names, options.skip_labels, options.label_map)
        self.priors = [priors[name] for name in self.names]

    def encode(self, cells: LabelCells, options: LabelOptions) -> tuple[Lookup, Lookup]:
        if self.flags:
            known = Lookup(np.array([True]), np.zeros(len(cells), np.int8))
            return Lookup(self._flag_rows(cells)), known
        column, numbers = cells.columns[self.column], {name: number for number, name in enumerate(self.names)}
        rows, unseen = np.zeros((len(column.values), len(numbers)), np.uint8), {}
        for row, cell in zip(rows, column.values, strict=True):
            row[[numbers[label] for label in members(cell) if label in numbers]] = 1
            if others := [label for label in members(cell) if label not in numbers]:
                unseen[cell] = others
        if unseen:
            counts, names = cells.counts(self.column), {name: None for others in unseen.values() for name in others}
            note(
                f"{cells.where(self.column, next(iter(unseen)))}: train lacks a label of"
                f" {counted(sum(counts[cell] for cell in unseen), 'sample')} ({listed(map(shown, names))}),"
                " which no score counts, unless data.label_map renames it"
            )
        return Lookup(rows, column.codes), self._filled(cells)

    def head(self, options: LabelOptions) -> SetHead:
        return SetHead(self.names, self.priors, Asked(for_column(options.threshold, self.column), options.calibrate))

    def takes(self, option: str) -> bool:
        return option != "positive"

    def _flag_rows(self, cells: LabelCells) -> Any:
        rows = np.zeros((len(cells), len(self.flags)), np.uint8)
        for place, name in enumerate(self.flags):
            column = cells.columns[name]
            if odd := [cell for cell in column.values if as_flag(cell) is None]:
                problem = f"{cells.where(name, odd[0])}: {name!r} is {shown(odd[0])}"
                raise InputError(f"{problem}; as a label of a set, a column holds 0 or 1", "data.label_type")
            rows[:, place] = np.array([bool(as_flag(cell)) for cell in column.values])[column.codes]
        return rows


def as_flag(cell: Any) -> bool | None:
    return _FLAGS.get(str(cell).strip().lower())


@dataclass
class Numbers(LabelColumn):
    """`offset` is taken from labels such as timestamps, which float32 could not tell apart."""

    kind: ClassVar[Kind] = "numbers"
    mean: float = 0.0
    std: float = 1.0
    offset: float = 0.0
    notation: dict[str, Any] = field(default_factory=dict)
    levels: list[float] = field(default_factory=list)  # of the quantiles that are predicted, if any

    @property
    def outputs(self) -> Sequence[Hashable]:
        name = f"number in {folded(self.column)}"
        return [f"quantile {level} of the {name}" for level in self.levels] or [name]

    def fit(self, cells: LabelCells, options: LabelOptions) -> None:
        self.notation = asdict(Notation.fit([_readings(cells, self.column, options)[1]]))
        values = numbers_in(cells, self.column, options, Notation(**self.notation))[cells.columns[self.column].codes]
        self.fit_values(cells.path, torch.from_numpy(values[~np.isnan(values)]))

    def fit_values(self, path: Any, values: Tensor, may_offset: bool = True) -> None:
        if not len(values) or values.min() == values.max():
            first = f"{values[0]:g}" if len(values) else f"missing in {self.column!r}"
            raise InputError(f"{path}: every training label is {first}; name another", "data.label")
        self.mean, self.std = values.double().mean().item(), values.double().std().item()
        self.offset = offset_for(self.mean, self.std) if may_offset else 0.0
        if self.offset:
            problem = f"{self.column!r} is large beside its spread"
            note(f"{problem}, so the model and its loss get it less {self.offset:.16g}")

    def follow(self, older: Self, options: LabelOptions) -> None:
        if folded(older.column) == folded(self.column):
            self.mean, self.std, self.offset = older.mean, older.std, older.offset

    def encode(self, cells: LabelCells, options: LabelOptions) -> tuple[Lookup, Lookup]:
        values = numbers_in(cells, self.column, options, Notation(**self.notation))
        codes = cells.columns[self.column].codes
        return Lookup(np.nan_to_num(values - self.offset).astype(np.float32), codes), Lookup(~np.isnan(values), codes)

    def head(self, options: LabelOptions) -> NumberHead:
        if self.levels:
            return QuantileHead(self.levels, self.offset, self.mean - self.offset, self.std)
        return NumberHead(self.offset, self.mean - self.offset, self.std)

    def takes(self, option: str) -> bool:
        return False

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"labels": [self.column]} | ({"quantile_levels": self.levels} if self.levels else {})


KINDS: dict[str, type[LabelColumn]] = {kind.kind: kind for kind in (Classes, LabelSet, Numbers)}


def offset_for(mean: float, std: float) -> float:
    return float(mean) if abs(mean) > _MOST_DEVIATIONS * std else 0.0


def numbers_in(cells: LabelCells, name: str, options: LabelOptions, notation: Notation) -> Floats:
    """For each of a column's different values. NaN where it is missing."""
    values, (readings, evidence) = cells.columns[name].values, _readings(cells, name, options)
    return with_mark(readings, notation.settle({name: evidence}, lambda code: cells.where(name, values[code]))[name])


def _readings(cells: LabelCells, name: str, options: LabelOptions) -> tuple[Floats, Evidence]:
    """With a decimal point and with a decimal comma, and what they show of the right one."""
    column = cells.columns[name]
    readings = np.array([as_number(cell.strip() if isinstance(cell, str) else cell) for cell in column.values])
    if options.decimal:
        readings[:] = readings[:, [int(options.decimal == "comma")]]
    unread = (column.values[code] for code in np.flatnonzero(np.isnan(readings).all(1)))
    if strays := [cell for cell in unread if not is_usual_mark(cell)]:
        fix = "correct it" if name == options.weight else "correct it, or list it in data.skip_labels"
        place = cells.where(name, strays[0])
        raise InputError(f"{place}: {name!r} is {shown(strays[0])}, which is no number; {fix}")
    (evidence := Evidence()).add(readings, 0)
    return readings, evidence
