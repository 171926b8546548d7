"""A row of numbers, dates and categories in, a class or a number out."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import torch
from pydantic import Field
from torch import Tensor

from trainkit.data.columns.cells import Cell, as_category, as_cell, is_usual_mark
from trainkit.data.columns.date_order import DateOrder
from trainkit.data.columns.kinds import Contents, LabelType, count_cells
from trainkit.data.columns.label import LabelMap, Labels, SkipLabels, require_known, with_labels
from trainkit.data.columns.numbers import Decimal
from trainkit.data.columns.rows import Packer, Row, Table
from trainkit.data.columns.totals import without_totals
from trainkit.data.columns.unlabeled import Fields, columns_of, places_of, read_unlabeled
from trainkit.data.readers.records import Dropped, Record
from trainkit.data.readers.shards import DataPath, shards_of
from trainkit.data.readers.tables.header import Wanted, folded, model_inputs
from trainkit.data.readers.tables.options import Columns, Delimiter, Encoding, Format, Quoting, Sheet, TableOptions
from trainkit.data.readers.tables.table import read_table
from trainkit.data.rules import Rules
from trainkit.data.splits.file_task import FileTask
from trainkit.data.splits.files import Dev, FileSplits, Split, SplitSeed, Test, Train
from trainkit.data.splits.seen import Contents as RowContents
from trainkit.data.task import Input, RunModel, View
from trainkit.engine.storage.axes import Names
from trainkit.errors import InputError, listed
from trainkit.heads import Head, NumberHead, Outcome
from trainkit.notes import note, silenced
from trainkit.registry import register
from trainkit.signature import about
from trainkit.tasks.tabular.dataset import Encoded, LabeledRows
from trainkit.tasks.tabular.encoder import TableEncoder
from trainkit.tasks.tabular.records import orders_in_file, with_orders

if TYPE_CHECKING:
    from trainkit.data import survey
    from trainkit.data.profile import Guess, Profile

ColumnNames = Annotated[list[str], Field(min_length=1)] | None

_SAVED_INDEX = re.compile(r"__index_level_\d+__|Unnamed: \d+(\.\d+)*|\.\.\.1")  # as pandas and R name it
_MOST_DEVIATIONS = 1000  # of the labels' mean from 0, at which float32 still has four digits for their spread


@register("data", "tabular")
class Tabular(FileTask[Row]):
    """Rows of a table, with a column of classes or of numbers to predict.

    The model is called with `numbers`, scaled and NaN where missing, and `categories`, 0 where unknown.
    Both have the shape (batch, columns).
    """

    defaults: ClassVar[dict[str, Any]] = {"model": "tabular_mlp", "scheduler": {"type": "cosine", "warmup": "5%"}}
    fact_names = (
        *("num_numbers", "quantiles", "category_sizes", "num_samples"),
        *("num_targets", "target_mean", "target_std", *Labels().facts()),
    )

    def __init__(
        self,
        train: Train,
        dev: Dev = None,
        test: Test = None,
        *,
        label: Annotated[str, about("the column to predict")] = "label",
        label_type: Annotated[LabelType | None, about("default: by the label's values")] = None,
        features: Annotated[ColumnNames, about("the columns to learn from; default: all others")] = None,
        ignore: Annotated[list[str] | None, about("columns to leave out")] = None,
        categorical: Annotated[list[str] | None, about("columns that are categories whatever they hold")] = None,
        missing: Annotated[list[str] | None, about("marks of a missing value, in any column")] = None,
        strays: Annotated[Literal["error", "missing"], about("what a word among numbers or dates is")] = "error",
        decimal: Annotated[Decimal | None, about("the decimal mark; default: as the numbers show")] = None,
        date_order: Annotated[DateOrder | None, about("in dates like 01/02/2024; default: as they show")] = None,
        split_seed: SplitSeed = 0,
        split: Split = None,
        skip_labels: SkipLabels = None,
        label_map: LabelMap = None,
        format: Format = None,
        encoding: Encoding = "utf-8",
        delimiter: Delimiter = None,
        quoting: Quoting = None,
        columns: Columns = None,
        sheet: Sheet = None,
    ) -> None:
        self.label, self.label_type = label, label_type
        self.picked = {"features": features or [], "ignore": ignore or [], "categorical": categorical or []}
        for key, names in self.picked.items():
            if folded(label) in map(folded, names):
                raise InputError(f"{label!r} is the label; list only other columns", f"data.{key}")
        self.group = split and split.group
        self.rules = Rules()
        self.table = TableOptions(format, encoding, delimiter, quoting, columns, sheet, rules=self.rules)
        self.skip_labels, self.label_map, self.labels = skip_labels, label_map, Labels()
        self.encoder = TableEncoder(
            set(map(as_category, missing or ())), decimal, date_order, strays == "missing", self.rules
        )
        settings = {"label": label, "skip": skip_labels, "map": label_map, "missing": missing, "decimal": decimal}
        settings |= self.table.settings | {"date_order": date_order}
        splits = (train, dev, test, split_seed, split)
        self.files = FileSplits(
            *splits,
            read=self._rows,
            settings=settings,
            rules=self.rules,
            contents=self._contents,
            class_of=self._class_of,
        )
        self._train: Encoded | None = None
        self._absent: set[str] = set()

    def fit(self) -> None:
        self._fit(None, {})

    def fit_from(self, older: Self) -> None:
        """The same column of labels stays classes or numbers, and keeps its scaling."""
        is_same_label = folded(self.label) == folded(older.label)
        self.label_type = self.label_type or (older.label_type if is_same_label else None)
        self.labels = older.labels  # for their spellings
        self._fit(older.encoder, older.target if is_same_label else {})
        if not (self.target or older.target):
            self.labels = self.labels.after(older.labels, self.skip_labels, self.label_map)

    def names(self) -> dict[str, Names]:
        of_label = (
            {"labels": Names([f"number in {folded(self.label)}"], "targets")} if self.target else self.labels.named()
        )
        return self.encoder.named() | of_label

    def _fit(self, older: TableEncoder | None, scaling: dict[str, float]) -> None:
        table = Table(self.files.path("train"), self.files.samples("train"), self.label)
        self.num_samples, self.labels, self.target = len(table.rows), Labels(), {}
        if self.label_type == "classes":
            self.labels = Labels.fit(table.path, table.labeled())
        self._train = self.encoder.fit(table, self.picked["categorical"], self.label_type == "numbers", older)
        with silenced():
            next(read_table(table.path, self._inputs(), self.table))  # refuses a name that two columns have
        if (targets := self._train.labels) is not None:
            if targets.min() == targets.max():
                raise InputError(f"{table.path}: every training label is {targets[0]:g}; name another", "data.label")
            mean, std = targets.double().mean().item(), targets.double().std().item()
            self.target = scaling or {"target_mean": mean, "target_std": std}
            if offset := self._offset:
                note(f"{self.label!r} is large beside its spread, so the model and its loss get it less {offset:.16g}")

    def facts(self) -> dict[str, Any]:
        of_label = {"num_targets": 1, **self.target} if self.target else self.labels.facts()
        if self.target:
            of_label["target_mean"] -= self._offset
        return {"num_samples": self.num_samples, **self.encoder.facts(), **of_label}

    def fitted_defaults(self) -> dict[str, Any]:
        batch_size = (
            512 if self.num_samples > 200_000 else max(32, min(256, 2 ** round(math.log2(self.num_samples / 40))))
        )
        decay = min(1.0, float(f"{1000 / self.num_samples:.1g}"))
        sections = {
            "data": {"batch_size": batch_size},
            "optimizer": {"type": "adamw", "lr": 2e-3, "weight_decay": decay, "fused": True},
        }
        if not self.target:
            return sections | {"loss": "cross_entropy", "metrics": ["accuracy", "macro_f1", "auroc"]}
        # As a share of the target's variance, so that gradients are of one size whatever its unit.
        loss = {"type": "mse", "weight": float(f"{self.target['target_std'] ** -2:.3g}")}
        return sections | {"loss": loss, "metrics": ["rmse", "mae", "r2"]}

    @classmethod
    def guess(cls, profile: "Profile") -> "Guess | None":
        from trainkit.tasks.tabular.guess import guess_table

        return guess_table(profile)

    def suggested_epochs(self) -> int:
        return max(4, min(60, round((900 if self.target else 400) / math.cbrt(self.num_samples))))

    def dataset(self, split: str) -> LabeledRows:
        table = Table(self.files.path(split), self.files.samples(split), self.label)
        return self._dataset(table, self._train if split == "train" else None)

    def read(self, path: DataPath) -> LabeledRows:
        table = Table(path, [row for _, row in self._rows(path, {})], self.label)
        if not self.target:
            require_known(path, (label for _, label in table.labeled()), self.labels.names)
        return self._dataset(table, None)

    @property
    def head(self) -> Head:
        return NumberHead(self._offset) if self.target else self.labels.head

    def records(self, path: DataPath) -> Iterator[tuple[int, dict[str, Any]]]:
        read = partial(read_unlabeled, path, self._inputs(), self.table, self.label)
        if path == self.files.path("train"):
            return with_orders(read(), self.encoder.trained_orders)
        can_look_ahead = self.encoder.dates and all(map(Path.is_file, shards_of(path)))  # a pipe can be read only once
        return with_orders(read(), orders_in_file(read(), self.encoder) if can_look_ahead else None)

    def predict(self, records: Sequence[Mapping[str, Any]], run_model: RunModel) -> list[dict[str, Any]]:
        columns, absent = columns_of(records, self.encoder.names)
        if absent := [name for name in absent if name not in self._absent]:
            self._absent.update(absent)
            note(f"read as missing where a record lacks it: {listed(absent)}")
        orders = records[0].date_orders if isinstance(records[0], Fields) else None
        encoded = self.encoder.encode_each(columns, places_of(records), orders)
        return self.head.decode(run_model([(inputs, None) for inputs in encoded.inputs(range(len(records)))]))

    def inputs(self) -> list[Input]:
        return self.encoder.inputs()

    def survey(self, split: "survey.Split") -> "survey.Survey":
        from trainkit.tasks.tabular.survey import survey_table

        return survey_table(split, self.files, self.encoder, self.labels)

    def description(self) -> dict[str, Any]:
        offset = {"offset": self._offset} if self._offset else {}
        return {"labels": self.labels.names or None, **offset, **self.encoder.description()}

    def example(self, random: Random, length: int) -> tuple[dict[str, Tensor], None]:
        return self.encoder.example(random), None

    def views(self, split: str, mistakes: Mapping[int, Outcome]) -> dict[int, View]:
        return self.views_of_rows(split, mistakes, self.records(self.files.path(split)), self.label)

    def state_dict(self) -> dict[str, Any]:
        fitted = {"labels": list(self.labels.names), "target": self.target, "num_samples": self.num_samples}
        return (
            fitted | {"columns": self.encoder.state_dict()} | self.rules.state_dict() | self.files.history.state_dict()
        )

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rules.load_state_dict(state)
        self.files.history.load_state_dict(state)
        self.labels, self.target, self.num_samples = Labels(state["labels"]), state["target"], state["num_samples"]
        self.label_type, self._train = "numbers" if self.target else "classes", None
        self.encoder.load_state_dict(state["columns"])

    @property
    def _offset(self) -> float:
        """What is taken from labels such as timestamps, which float32 could not tell apart."""
        mean, std = self.target.get("target_mean", 0.0), self.target.get("target_std", 0.0)
        return float(mean) if self.rules.exact_numbers and abs(mean) > _MOST_DEVIATIONS * std else 0.0

    def _inputs(self) -> Wanted:
        """The columns that every further file must have. Empty until they are fitted."""
        return model_inputs(self.encoder.names)

    def _rows(self, path: DataPath, further: Wanted) -> Iterator[tuple[Record, Row]]:
        picked = {f"{key}.{place}": name for key, names in self.picked.items() for place, name in enumerate(names)}
        records = read_table(path, {**(self._inputs() or picked), **further, "label": self.label}, self.table)
        pack, dropped, rows, keys = Packer(self._is_input), Dropped(path), [], []
        records = without_totals(records, dropped)
        known = self.labels.names
        for record, label in with_labels(
            path, records, self.label, self.skip_labels, self.label_map, self.rules, known
        ):
            cell = as_cell(record.fields[self.label])
            rows.append(pack(record, cell if isinstance(cell, float) and label == str(cell) else label))
            keys.append(record.fields[further["split"]] if further else None)
        if not self.encoder.names and (indexes := sorted(filter(self._is_saved_index, pack.seen))):
            note(f"{path}: left out as a saved index, unless data.features names it: {listed(indexes)}")
        self.label_type = self.label_type or self._label_type(path, rows)
        any_kept = False
        for row, key in zip(rows, keys, strict=True):
            if self._is_missing(row.label):
                dropped.add(row.line, f"with the missing value {row.label!r} in {self.label!r}")
            else:
                any_kept = True
                yield Record(path, row.line, dict.fromkeys(further.values(), key)), row
        dropped.report()
        if not any_kept:
            raise InputError(f"{path}: {self.label!r} is missing in every row")

    def _contents(self, rows: Sequence[Row]) -> RowContents:
        """Once fitted, only the model's inputs: a column that was left out may number the rows anew each time."""
        chunks, columns = list(Table(Path(), rows, self.label).chunks("hashed")), {}
        for name in filter(self._is_input, chunks[0]):
            columns[folded(name)] = [cell for chunk in chunks for cell in chunk[name]]
        return columns, [row.label for row in rows]

    def _class_of(self, row: Row) -> Cell | None:
        return row.label if self.label_type == "classes" else None

    def _is_input(self, name: str) -> bool:
        if self.encoder.names:
            return name in self.encoder.names
        if folded(name) in map(folded, [self.label, *self.picked["ignore"]]) or self._is_saved_index(name):
            return False
        return folded(name) in map(folded, self.picked["features"]) if self.picked["features"] else name != self.group

    def _is_saved_index(self, name: str) -> bool:
        named = [self.label, *self.picked["features"], *self.picked["ignore"]]
        return bool(_SAVED_INDEX.fullmatch(name)) and folded(name) not in map(folded, named)

    def _is_missing(self, label: Cell) -> bool:
        is_named = bool(self.encoder.missing) and as_category(label) in self.encoder.missing
        return is_named or (self.label_type == "numbers" and is_usual_mark(label))

    def _label_type(self, path: DataPath, rows: list[Row]) -> LabelType:
        """From the whole file, since it decides how shares are held out."""
        counts = count_cells([{self.label: [row.label for row in rows]}])
        contents = Contents.of(counts[self.label], self.encoder.missing)
        if contents.kind == "dates" and not contents.numbers:
            note(f"{path}: the dates in {self.label!r} are read as classes; to predict a time, write it as a number")
        elif contents.kind in ("numbers", "dates") and len(contents.numbers) > 2:
            note(f"{path}: the labels in {self.label!r} are read as {contents.label_type}; data.label_type decides")
        return contents.label_type

    def _dataset(self, table: Table, encoded: Encoded | None) -> LabeledRows:
        encoded = encoded or self.encoder.encode(table, bool(self.target), table.path == self.files.path("train"))
        if encoded.labels is not None:
            return LabeledRows(encoded, (encoded.labels - self._offset).float())
        return LabeledRows(encoded, torch.tensor(self.labels.targets(table.path, table.labeled())))
