"""A row of numbers, dates, categories, texts and images in, labels out."""

import math
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field
from torch import Tensor

from trainkit.data.cache import Entry, Writer, cached
from trainkit.data.cache.states import put_state, state_in
from trainkit.data.columns.cells import as_category
from trainkit.data.columns.date_order import DateOrder
from trainkit.data.columns.image import ImageSize
from trainkit.data.columns.label import LabelMap, SkipLabels
from trainkit.data.columns.stored.table import Table
from trainkit.data.columns.totals import without_totals
from trainkit.data.embedded.columns import PretrainedName
from trainkit.data.embedded.images import ImageColumns
from trainkit.data.embedded.texts import TextColumns
from trainkit.data.labels import options
from trainkit.data.labels.rows import TargetRows
from trainkit.data.labels.targets import FACT_NAMES
from trainkit.data.readers.records import Dropped
from trainkit.data.readers.shards import DataPath
from trainkit.data.readers.tables.header import Wanted, folded
from trainkit.data.readers.tables.options import Columns, Delimiter, Encoding, Format, Quoting, Sheet, TableOptions
from trainkit.data.readers.tables.table import read_batches
from trainkit.data.rules import Rules
from trainkit.data.splits.by_column import ColumnSplits
from trainkit.data.splits.files import Dev, Split, SplitSeed, Test, Train
from trainkit.data.splits.seen import Contents, Keys, cell_hashes
from trainkit.data.task import FormerModel, Input, View
from trainkit.engine.storage.axes import Names
from trainkit.errors import listed
from trainkit.heads import Outcome
from trainkit.models.table.tabular_mlp import PARAMETERS
from trainkit.notes import note, silenced
from trainkit.registry import register
from trainkit.signature import about
from trainkit.tasks.tabular.choosing import refuse_conflicts
from trainkit.tasks.tabular.dataset import LabeledRows
from trainkit.tasks.tabular.encoder import TableEncoder
from trainkit.tasks.tabular.label import TableLabels
from trainkit.tasks.tabular.predicting import PredictingTask
from trainkit.tasks.tabular.reading import Reading

if TYPE_CHECKING:
    from trainkit.data import survey
    from trainkit.data.profile import Guess, Profile

ColumnNames = Annotated[list[str], Field(min_length=1)] | None

_SAVED_INDEX = re.compile(r"__index_level_\d+__|Unnamed: \d+(\.\d+)*|\.\.\.1")  # as pandas and R name it
_MOST_SAMPLED = 32_768  # rows of train, for a model that looks at them before it learns


@register("data", "tabular")
class Tabular(PredictingTask):
    """Rows of a table, with one column or several to predict: classes, numbers or sets of labels.

    The model is called with `numbers`, scaled and NaN where missing, and `categories`, 0 where unknown.
    Both have the shape (batch, columns). Where there are such columns, it also gets `texts`, `images` and `has_images`.
    """

    defaults: ClassVar[dict[str, Any]] = {"model": "tabular_ensemble", "scheduler": {"type": "cosine", "warmup": "5%"}}
    former_model = FormerModel("tabular_mlp", PARAMETERS)
    fact_names = (
        *("num_numbers", "quantiles", "category_sizes", "num_samples", "sample_inputs", "sample_targets"),
        *("text_columns", "text_weights", "image_columns", "image_weights"),
        *("num_targets", "target_mean", "target_std", "quantile_levels", *FACT_NAMES),
    )

    def __init__(
        self,
        train: Train,
        dev: Dev = None,
        test: Test = None,
        *,
        label: options.Label = "label",
        label_type: options.LabelType = None,
        label_separator: options.Separator = None,
        weight: options.Weight = None,
        threshold: options.Threshold = None,
        calibrate: options.Calibrate = False,
        positive: options.Positive = None,
        quantiles: options.Quantiles = None,
        features: Annotated[ColumnNames, about("the columns to learn from; default: all others")] = None,
        ignore: Annotated[list[str] | None, about("columns to leave out")] = None,
        categorical: Annotated[list[str] | None, about("columns that are categories whatever they hold")] = None,
        text: Annotated[list[str] | str | None, about("columns that are read as language")] = None,
        text_encoder: Annotated[PretrainedName | None, about("a model to read them; default: from scratch")] = None,
        max_length: Annotated[int, Field(ge=8, le=8192), about("the tokens that are kept of a text")] = 256,
        images: Annotated[list[str] | str | None, about("columns that hold the paths of images")] = None,
        image_encoder: Annotated[PretrainedName | None, about("a model to read them; default: from scratch")] = None,
        image_folder: Annotated[Path | None, about("what those paths start from; default: the table's")] = None,
        image_size: ImageSize = None,
        missing: Annotated[list[str] | None, about("marks of a missing value, in any column")] = None,
        strays: Annotated[Literal["error", "missing"], about("what a word among numbers or dates is")] = "error",
        decimal: options.Decimal = None,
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
        marks = set(map(as_category, missing or ()))
        labels = options.LabelOptions(
            *(label, label_type, label_separator, weight, skip_labels, label_map, threshold, calibrate, positive),
            decimal,
            marks,
            quantiles,
        )
        self.picked = {"features": features or [], "ignore": ignore or [], "categorical": categorical or []}
        self.picked |= {
            key: [it] if isinstance(it, str) else it or [] for key, it in {"text": text, "images": images}.items()
        }
        refuse_conflicts(self.picked, labels.columns, {"text": text_encoder, "images": image_encoder})
        self.group = split and split.group
        self.rules = Rules()
        self.table = TableOptions(format, encoding, delimiter, quoting, columns, sheet, rules=self.rules)
        self.label = TableLabels(labels, self.rules)
        embedded = (
            TextColumns(self.picked["text"], marks, text_encoder, max_length),
            ImageColumns(self.picked["images"], marks, image_encoder, image_size, image_folder),
        )
        self.encoder = TableEncoder(marks, decimal, date_order, strays == "missing", self.rules, embedded)
        settings = {**labels.settings, "missing": missing, "decimal": decimal}
        settings |= self.table.settings | {"date_order": date_order}
        splits = (train, dev, test, split_seed, split)
        self.files: ColumnSplits[Table] = ColumnSplits(
            *splits,
            read=self._read_table,
            settings=settings,
            rules=self.rules,
            contents=self._contents,
            classes=self.label.classes_in,
        )
        self._options = [
            settings,
            quantiles,
            self.picked,
            self.group,
            strays,
            label_type,
            max_length,
        ]  # for the keys of the cache
        self._train: Reading | None = None  # from fitting, until it is encoded
        self._train_set: LabeledRows | None = None

    def fit(self) -> None:
        self._fit(None)

    def fit_from(self, older: Self) -> None:
        self.label.go_on_from(older.label)
        self._fit(older)

    def names(self) -> dict[str, Names]:
        return self.encoder.named() | self.label.named()

    def _fit(self, older: Self | None) -> None:
        old_encoder = older.encoder if older else None

        def build(out: Writer) -> Any:
            table = self.files.samples("train")
            self.num_samples, names = len(table), list(filter(self._is_input, table.names))
            if not self.label.numbers:
                self.label.fit(self.label.cells(table))
            self._train = self.encoder.fit(table, self.label, names, self.picked["categorical"], old_encoder)
            with silenced():
                next(read_batches(table.path, self._inputs(), self.table))  # refuses a name that two columns have
            if self.label.numbers:
                self.label.fit_numbers(self._train)
            return put_state(out, self.state_dict())

        if (
            older or self.files.history.has_say or self.encoder.embedded
        ):  # the result then depends on more than the file
            build(Writer(None))
        else:
            self._load(state_in(self.files.cached("train", ["fitted table", self._options], build)))

    def facts(self) -> dict[str, Any]:
        def sample() -> tuple[Tensor, Tensor]:
            return (self._train_set or self.dataset("train")).sample(_MOST_SAMPLED)

        of_sample = {"sample_inputs": lambda: sample()[0], "sample_targets": lambda: sample()[1]}
        return {"num_samples": self.num_samples, **self.encoder.facts(), **self.label.facts(), **of_sample}

    def fitted_defaults(self) -> dict[str, Any]:
        batch_size = (
            512 if self.num_samples > 200_000 else max(32, min(256, 2 ** round(math.log2(self.num_samples / 40))))
        )
        decay = min(1.0, float(f"{1000 / self.num_samples:.1g}"))
        sections = {
            "data": {"batch_size": batch_size},
            "optimizer": {"type": "adamw", "lr": 2e-3, "weight_decay": decay, "fused": True},
        }
        return sections | self.label.scores()

    @classmethod
    def guess(cls, profile: "Profile") -> "Guess | None":
        from trainkit.tasks.tabular.guess import guess_table

        return guess_table(profile)

    def suggested_epochs(self) -> int:
        work = 200 if "text" in self.encoder.embedded else 1500 if self.label.numbers else 900  # words are learnt early
        return max(4, min(60, round(work / math.cbrt(self.num_samples))))

    def dataset(self, split: str) -> LabeledRows:
        def build(out: Writer) -> list[str]:
            reading = self._train if split == "train" else None
            return self._encode(
                out, reading or self._reading(self.files.samples(split)), notes_unknown=split != "train"
            )

        is_from_train = self.files.path(split) == self.files.path("train")
        entry = self.files.cached(
            split, [split == "train", is_from_train, self._encoding(), self._images_in(split)], build
        )
        dataset = _dataset_in(entry)
        if split == "train":
            self._train, self._train_set = None, dataset
        return dataset

    def read(self, path: DataPath) -> LabeledRows:
        def build(out: Writer) -> list[str]:
            self.label.require_known(self.label.cells(table := self._read_table(path, {})))
            return self._encode(out, self._reading(table), notes_unknown=True)

        key = [path == self.files.path("train"), self._encoding()]
        return _dataset_in(cached(path, None if "image" in self.encoder.embedded else key, build))

    def fingerprint(self, split: str) -> str:
        return super().fingerprint(split) + self._images_in(split)

    def inputs(self) -> list[Input]:
        return self.encoder.inputs()

    def survey(self, split: "survey.Split") -> "survey.Survey":
        from trainkit.tasks.tabular.survey import survey_table

        return survey_table(split, self.files, self.encoder, self.label)

    def description(self) -> dict[str, Any]:
        return self.label.description() | self.encoder.description()

    def example(self, random: Random, length: int) -> tuple[dict[str, Tensor], None]:
        return self.encoder.example(random), None

    def views(self, split: str, mistakes: Mapping[int, Outcome]) -> dict[int, View]:
        return self.views_of_rows(split, mistakes, self.records(self.files.path(split)), *self.label.options.columns)

    def state_dict(self) -> dict[str, Any]:
        fitted = self.label.state_dict() | {"num_samples": self.num_samples, "columns": self.encoder.state_dict()}
        return fitted | self.rules.state_dict() | self.files.history.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._load(state)
        self._train = None

    def _load(self, state: dict[str, Any]) -> None:
        self.rules.load_state_dict(state)
        self.files.history.load_state_dict(state)
        self.label.load_state_dict(state)
        self.encoder.load_state_dict(state["columns"])
        self.num_samples = state["num_samples"]

    def _encoding(self) -> list[Any]:
        """All that decides how a file is encoded."""
        columns = {key: value for key, value in self.encoder.state_dict().items() if key != "quantiles"}
        return ["table", self._options, self.label.state_dict(), columns, self.rules.version]

    def _images_in(self, split: str) -> str:
        images = self.encoder.embedded.get("image")
        return images.digest(self.files.samples(split)) if images else ""

    def _reading(self, table: Table) -> Reading:
        return self.encoder.read(table, self.label, is_from_train=table.path == self.files.path("train"))

    def _encode(self, out: Writer, reading: Reading, notes_unknown: bool) -> list[str]:
        for arrays in self.encoder.encode(reading, notes_unknown):
            for name, array in arrays.items():
                out.append(name, array)
        return self.label.encode_table(reading).write(out)

    def _read_table(self, path: DataPath, further: Wanted) -> Table:
        picked = {f"{key}.{place}": name for key, names in self.picked.items() for place, name in enumerate(names)}
        dropped, indexes = Dropped(path), []

        def keeps(name: str) -> bool:
            if not self.encoder.is_fitted and self._is_saved_index(name):
                indexes.append(name)
            return name in further.values() or self._is_input(name)

        batches = read_batches(path, {**(self._inputs() or picked), **further, **self.label.options.wanted}, self.table)
        table = self.label.read(path, without_totals(batches, dropped), keeps, dropped)
        if indexes:
            note(f"{path}: left out as a saved index, unless data.features names it: {listed(sorted(indexes))}")
        return table

    def _contents(self, table: Table) -> Contents:
        """Once fitted, only the model's inputs: a column that was left out may number the rows anew each time."""
        columns = {folded(name): partial(_hashes, table, name) for name in filter(self._is_input, table.names)}
        if self.label.name in table.names:
            return columns, partial(_hashes, table, self.label.name)
        return columns, self.label.cells(table).hashes

    def _is_input(self, name: str) -> bool:
        if self.encoder.is_fitted:
            return name in self.encoder
        if name in self.encoder.embedded_names:
            return True
        left_out = [*self.label.options.taken, *self.picked["ignore"]]
        if folded(name) in map(folded, left_out) or self._is_saved_index(name):
            return False
        return folded(name) in map(folded, self.picked["features"]) if self.picked["features"] else name != self.group

    def _is_saved_index(self, name: str) -> bool:
        named = [*self.label.options.taken, *self.picked["features"], *self.picked["ignore"]]
        return bool(_SAVED_INDEX.fullmatch(name)) and folded(name) not in map(folded, named)


def _dataset_in(entry: Entry) -> LabeledRows:
    inputs = {name: array for name, array in entry.arrays.items() if not name.startswith("target")}
    return LabeledRows(inputs, TargetRows.of(entry.arrays, entry.values))


def _hashes(table: Table, name: str) -> Keys:
    return np.concatenate([cell_hashes(cells) for cells in table.cells(name)])
