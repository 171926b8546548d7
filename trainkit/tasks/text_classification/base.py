"""What the tasks that give labels to one text or to several have in common."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

import numpy as np
from torch import Tensor

from trainkit.data.columns.coded import Indices
from trainkit.data.columns.text.encoder import TextEncoder, split_in_bulk
from trainkit.data.columns.text.tokens import TokenizedTexts
from trainkit.data.columns.unlabeled import read_unlabeled
from trainkit.data.encoder import EncodesTexts, Texts, follow, limit_of
from trainkit.data.file_task import SplitTask
from trainkit.data.labels.options import LabelOptions
from trainkit.data.labels.rows import TargetRows
from trainkit.data.labels.targets import FACT_NAMES, Targets
from trainkit.data.readers.records import text_in
from trainkit.data.readers.shards import DataPath, where
from trainkit.data.readers.tables.batch import Batch, RecordBatch
from trainkit.data.readers.tables.header import Wanted, column_names, folded
from trainkit.data.readers.tables.options import TableOptions
from trainkit.data.readers.tables.table import read_batches
from trainkit.data.splits.by_column import ColumnSplits
from trainkit.data.splits.files import Dev, Split, Test, Train
from trainkit.data.task import Input, RunModel, View
from trainkit.engine.batches.batch import collate
from trainkit.engine.storage.axes import Names, names_of
from trainkit.errors import InputError, counted
from trainkit.heads import Head, Outcome
from trainkit.notes import note
from trainkit.signature import Count, about
from trainkit.tasks.text_classification.rows import TextReader, TextRows

if TYPE_CHECKING:
    from trainkit.data import survey

MaxLength = Annotated[Count, about("the tokens that are kept of a text")]
Lowercase = Annotated[bool, about("ignore letter case")]
MinCount = Annotated[Count, about("a token that is rarer in train is unknown")]
MaxVocabSize = Annotated[Count, about("only the commonest tokens are known")]

Sample = tuple[Texts, Any]


@dataclass(frozen=True)
class LabeledTexts:
    tokens: TokenizedTexts
    rows: TargetRows

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def targets(self) -> list[Any]:
        return list(self.rows.plain.tolist())

    def __getitem__(self, index: int) -> Sample:
        return self.tokens[index], self.rows[index]

    @property
    def lengths(self) -> Indices:
        return np.asarray(self.tokens.lengths.sum(1))


class TextTask(SplitTask):
    """`texts` has the columns of texts by the option that names each."""

    fact_names = ("vocab_size", "num_subwords", "stand_ins", "vectors", *FACT_NAMES)
    encoder_options = ("lowercase", "min_count", "max_vocab_size", "vectors")
    defaults: ClassVar[dict[str, Any]] = {
        "loss": {"type": "cross_entropy", "label_smoothing": 0.1},
        "optimizer": {"type": "adamw", "lr": 3e-3, "fused": True},
        "scheduler": {"type": "cosine", "warmup": "5%"},
        "metrics": ["accuracy", "macro_f1"],
    }

    def __init__(
        self,
        splits: tuple[Train, Dev, Test, int, Split],
        texts: Wanted,
        labels: LabelOptions,
        table: TableOptions,
        encoder: TextEncoder,
    ) -> None:
        self.wanted = {**texts, **labels.wanted}
        keys: dict[str, str] = {}
        for key, name in {**self.wanted, **({"weight": labels.weight} if labels.weight else {})}.items():
            if keys.setdefault(folded(name), key) != key:
                problem = f"{name!r} is the column of data.{keys[folded(name)]} too"
                raise InputError(f"{problem}; name another", f"data.{key}")
        self.texts, self.label, self.labels = texts, labels.columns[0], Targets(labels, table.rules)
        self.encoder: EncodesTexts = encoder  # a model may put its own here
        self._own_encoder = encoder
        self.needs = {"kind": "texts", "max_length": encoder.max_length}
        settings = {**texts, **table.settings, **labels.settings}
        self.rules = table.rules
        self._reader = TextReader(texts, labels, table)
        self.files: ColumnSplits[TextRows] = ColumnSplits(
            *splits,
            read=self._rows,
            classes=lambda rows: self.labels.strata(rows.labels),
            settings=settings,
            rules=self.rules,
            contents=TextRows.contents,
        )
        self.table, self.num_samples = table, 0
        self._has_cut = False

    def fit(self) -> None:
        path, rows = self.files.path("train"), self.files.samples("train")
        for (key, name), lengths in zip(self.texts.items(), rows.tokens.lengths.T, strict=True):
            if not lengths.any():
                raise InputError(f"{path}: {name!r} is empty in every row", f"data.{key}")
        self.labels.fit(rows.labels)
        self.encoder.fit(rows.tokens)
        self.num_samples = len(rows)

    def fit_from(self, older: Self) -> None:
        self.labels.go_on_from(older.labels)
        self.fit()
        follow(self.encoder, older.encoder, self.files.samples("train").tokens)

    def names(self) -> dict[str, Names]:
        return names_of(self.encoder) | self.labels.named()

    def sized_defaults(self, most_samples: int, decay: float) -> dict[str, Any]:
        """A small set gets small batches, or its run would end after too few steps to learn.

        `decay` is the weight decay at 50 steps an epoch. With more steps, an epoch still forgets no more.
        """
        batch_size = min(max(self.num_samples // 48, 4), most_samples)
        decay = min(decay, float(f"{decay * 50 * batch_size / self.num_samples:.1g}"))
        has_vectors = "vectors" in self.encoder.facts()
        optimizer = self.defaults["optimizer"] | {"weight_decay": min(decay, 0.1) if has_vectors else decay}
        return {"data": {"batch_size": batch_size}, "optimizer": optimizer, **self.labels.defaults(self.defaults)}

    def facts(self) -> dict[str, Any]:
        return self.encoder.facts() | self.labels.facts()

    def dataset(self, split: str) -> LabeledTexts:
        return self._dataset(self.files.path(split), self.files.samples(split))

    def read(self, path: DataPath) -> LabeledTexts:
        rows = self._rows(path, {})
        self.labels.require_known(rows.labels)
        return self._dataset(path, rows)

    def collate(self, samples: Sequence[Sample]) -> tuple[dict[str, Tensor], Any]:
        targets = [target for _, target in samples]
        inputs = self.encoder.collate([texts for texts, _ in samples])
        return inputs, collate(targets)

    @property
    def head(self) -> Head:
        return self.labels.head

    def records(self, path: DataPath) -> Iterator[tuple[int, dict[str, Any]]]:
        return read_unlabeled(path, self.texts, self._unlabeled_table(), self.label)

    def encoded_batches(self, path: DataPath, lines: set[int] | None) -> Iterator[tuple[Batch, list[Sample]]]:
        empty: list[int] = []
        for whole in read_batches(path, self.texts, replace(self._unlabeled_table(), predicted=self.label)):
            if batch := whole.on_lines(lines):
                samples: list[Sample] = [(texts, None) for texts in self._texts_of(batch)]
                empty += [
                    int(line) for line, (texts, _) in zip(batch.lines, samples, strict=True) if not all(map(len, texts))
                ]
                yield batch, samples
        if empty:
            names = " or ".join(map(repr, self.texts.values()))
            note(f"{where(path, empty[0])}: {counted(len(empty), 'row')} with nothing in {names}, and still predicted")

    def length_of(self, sample: Sample) -> int:
        return sum(map(len, sample[0]))

    def predict(self, records: Sequence[Mapping[str, Any]], run_model: RunModel) -> list[dict[str, Any]]:
        samples = [(self._texts_in(record, f"record {number}"), None) for number, record in enumerate(records, 1)]
        return self.head.decode(run_model(samples))

    def inputs(self) -> list[Input]:
        return [Input(name, "text") for name in self.texts.values()]

    def survey(self, split: "survey.Split") -> "survey.Survey":
        from trainkit.tasks.text_classification.survey import survey_texts

        return survey_texts(
            split,
            self.files.path(split.name),
            self.files.samples(split.name),
            self.encoder,
            self.texts.values(),
            self.labels,
        )

    def description(self) -> dict[str, Any]:
        return {**self.labels.description(), "columns": list(self.texts.values()), **self._own_encoder.description()}

    def example(self, random: Random, length: int) -> Sample:
        return self._own_encoder.example(random, length, len(self.texts)), None

    def views(self, split: str, mistakes: Mapping[int, Outcome]) -> dict[int, View]:
        return self.views_of_rows(split, mistakes, self.records(self.files.path(split)), *self.labels.options.columns)

    def state_dict(self) -> dict[str, Any]:
        fitted = self.labels.state_dict() | {"num_samples": self.num_samples}
        return self.encoder.state_dict() | fitted | self.rules.state_dict() | self.files.history.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rules.load_state_dict(state)
        self.files.history.load_state_dict(state)
        self.encoder.load_state_dict(state)
        self.labels.load_state_dict(state)
        self.num_samples = state["num_samples"]

    def _rows(self, path: DataPath, further: Wanted) -> TextRows:
        rows = self._reader.read(path, further, self.encoder)
        return replace(rows, labels=self.labels.spelt(rows.labels))

    def _dataset(self, path: DataPath, rows: TextRows) -> LabeledTexts:
        cut = f"cut to {limit_of(self.encoder, 'data.max_length')} tokens"
        for remark, counts in ((cut, rows.tokens.num_cut), ("empty, and kept", (rows.tokens.lengths == 0).sum(1))):
            if total := int(counts.sum()):
                note(f"{where(path, rows.lines[np.argmax(counts > 0)])}: {counted(total, 'text')} {remark}")
        return LabeledTexts(rows.tokens, self.labels.encode(rows.labels))

    def _unlabeled_table(self) -> TableOptions:
        return self.table

    def _texts_of(self, batch: Batch) -> list[Texts]:
        if isinstance(batch, RecordBatch) or not isinstance(self.encoder, TextEncoder):
            return [self._texts_in(record.fields, record.where) for record in batch.records()]
        texts, num_cut = split_in_bulk(self.encoder, [batch.strings(name) for name in self.texts.values()])
        self._note_cut(num_cut)
        return texts

    def _texts_in(self, record: Mapping[str, Any], where: str) -> Texts:
        fields = record
        if len(record.keys() & self.texts.values()) < len(self.texts):
            fields = dict(zip(column_names(list(map(str, record)), self.texts, where), record.values(), strict=True))
        texts, num_cut = self.encoder.split([text_in(fields, name, where) for name in self.texts.values()])
        self._note_cut(num_cut)
        return texts

    def _note_cut(self, num_cut: int) -> None:
        if num_cut and not self._has_cut:
            self._has_cut = True
            note(f"long texts are cut to {limit_of(self.encoder, 'data.max_length')} tokens")
