"""One text in, one class out."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from trainkit.data.columns.unlabeled import read_unlabeled
from trainkit.data.file_task import FileTask
from trainkit.data.labels import LabelMap, Labels, SkipLabels, with_labels
from trainkit.data.readers.header import Wanted, column_names, folded
from trainkit.data.readers.options import Columns, Delimiter, Encoding, Format, Quoting, Sheet, TableOptions
from trainkit.data.readers.records import Record, as_text
from trainkit.data.readers.table import has_labeled_lines, read_table
from trainkit.data.sequences import Packed, padded
from trainkit.data.splits import Dev, FileSplits, Split, SplitSeed, Test, Train
from trainkit.data.task import RunModel
from trainkit.data.tokenizer import tokenize
from trainkit.data.vectors import Vectors, WordVectors
from trainkit.data.vocabulary import Vocabulary, count_tokens
from trainkit.engine.options import Count, about
from trainkit.errors import InputError, counted
from trainkit.notes import note
from trainkit.registry import register

Sample = tuple[dict[str, list[int]], int | None]


class Example(NamedTuple):
    line: int
    text: str
    label: str


@dataclass(frozen=True)
class LabeledTexts:
    tokens: Packed
    targets: list[int]

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: int) -> Sample:
        return {"tokens": self.tokens[index]}, self.targets[index]


@register("data", "text_classification")
class TextClassification(FileTask[Example]):
    """Texts with one label each, from a table, JSON Lines or lines of `label text`.

    The model is called with `tokens`, of shape (batch, time) and padded with 0.
    """

    fact_names = ("vocab_size", "vectors", "num_classes", "labels", "unseen_index")
    defaults: ClassVar[dict[str, Any]] = {
        "data": {"batch_size": 50},
        "model": "text_cnn",
        "loss": {"type": "cross_entropy", "label_smoothing": 0.1},
        "optimizer": {"type": "adamw", "lr": 2e-3},
        "scheduler": {"type": "cosine", "warmup": "5%"},
        "metrics": ["accuracy", "macro_f1"],
    }

    def __init__(
        self,
        train: Train,
        dev: Dev = None,
        test: Test = None,
        *,
        text: Annotated[str, about("the column of texts")] = "text",
        label: Annotated[str, about("the column of labels")] = "label",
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
        max_length: Annotated[Count, about("the tokens that are kept of a text")] = 400,
        lowercase: Annotated[bool, about("ignore letter case")] = True,
        min_count: Annotated[Count, about("a token that is rarer in train is unknown")] = 2,
        max_vocab_size: Annotated[Count, about("only the commonest tokens are known")] = 50_000,
        vectors: Vectors = None,
    ) -> None:
        if folded(text) == folded(label):
            raise InputError(f"{label!r} is the column of texts too; name another", "data.label")
        self.wanted = {"text": text, "label": label}
        self.table = TableOptions(format, encoding, delimiter, quoting, columns, sheet)
        self.skip_labels, self.label_map = skip_labels, label_map
        self.max_length, self.lowercase = max_length, lowercase
        self.min_count, self.max_vocab_size = min_count, max_vocab_size
        self.vectors = WordVectors(vectors)
        self.files = FileSplits(
            train,
            dev,
            test,
            split_seed,
            split,
            read=self._examples,
            settings={**self.wanted, **asdict(self.table), "skip": skip_labels, "map": label_map},
            class_of=lambda example: example.label,
        )
        self.vocabulary, self.labels = Vocabulary((), lowercase), Labels()
        self.num_samples, self.from_lines = 0, False

    def fit(self) -> None:
        path, examples = self.files.path("train"), self.files.samples("train")
        if not any(example.text for example in examples):
            raise InputError(f"{path}: {self.wanted['text']!r} is empty in every row", "data.text")
        self.labels = Labels.fit(path, [(example.line, example.label) for example in examples])
        self.num_samples, self.from_lines = len(examples), has_labeled_lines(path, self.wanted, self.table)
        texts = (tokenize(example.text)[: self.max_length] for example in examples)
        counts = count_tokens(texts, self.lowercase)
        self.vocabulary = self.vectors.fit(counts, self.lowercase, self.min_count, self.max_vocab_size)

    def fitted_defaults(self) -> dict[str, Any]:
        """A small set gets smaller batches, or its run would end after too few steps to learn."""
        return {"data": {"batch_size": min(max(self.num_samples // 64, 4), 50)}}

    def suggested_epochs(self) -> int:
        return min(max(round(8 * math.pow(5000 / self.num_samples, 0.3)), 2), 16)

    def facts(self) -> dict[str, Any]:
        return {"vocab_size": len(self.vocabulary.tokens), **self.vectors.facts(), **self.labels.facts()}

    def dataset(self, split: str) -> LabeledTexts:
        return self._dataset(self.files.path(split), self.files.samples(split))

    def read(self, path: Path) -> LabeledTexts:
        return self._dataset(path, [example for _, example in self._examples(path, {})])

    def collate(self, samples: Sequence[Sample]) -> tuple[dict[str, Tensor], Tensor | None]:
        targets = [target for _, target in samples]
        tokens = padded([inputs["tokens"] for inputs, _ in samples])
        return {"tokens": tokens}, None if None in targets else torch.tensor(targets)

    def label_pairs(self, output: Tensor, target: Tensor) -> list[tuple[str, str]]:
        return self.labels.pairs(output, target)

    def records(self, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
        labels = [*self.labels.names, *(self.label_map or ()), *(self.skip_labels or ())] if self.from_lines else []
        options = replace(self.table, line_labels=frozenset(labels))
        return read_unlabeled(path, {"text": self.wanted["text"]}, options, self.wanted["label"])

    def predict(self, records: Sequence[Mapping[str, Any]], run_model: RunModel) -> list[dict[str, Any]]:
        texts = (self._text_in(record, f"record {number}") for number, record in enumerate(records, 1))
        samples = [({"tokens": self.vocabulary.encode(tokenize(text)[: self.max_length])}, None) for text in texts]
        return self.labels.decode(run_model(samples))

    def state_dict(self) -> dict[str, Any]:
        return {
            "vocabulary": list(self.vocabulary.tokens),
            "labels": list(self.labels.names),
            "num_samples": self.num_samples,
            "from_lines": self.from_lines,
            "vector_width": self.vectors.width,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.vocabulary, self.labels = Vocabulary(state["vocabulary"], self.lowercase), Labels(state["labels"])
        self.num_samples, self.from_lines = state["num_samples"], state["from_lines"]
        self.vectors.width = state["vector_width"]

    def _examples(self, path: Path, columns: Wanted) -> Iterator[tuple[Record, Example]]:
        records = read_table(path, {**self.wanted, **columns}, self.table)
        for record, label in with_labels(path, records, self.wanted["label"], self.skip_labels, self.label_map):
            yield record, Example(record.line, record.text(self.wanted["text"]), label)

    def _dataset(self, path: Path, examples: list[Example]) -> LabeledTexts:
        remarks: dict[str, list[int]] = {}

        def encoded(example: Example) -> list[int]:
            tokens = tokenize(example.text)
            if not 0 < len(tokens) <= self.max_length:
                remark = f"cut to data.max_length, {self.max_length} tokens" if tokens else "empty, and kept"
                remarks.setdefault(remark, []).append(example.line)
            return self.vocabulary.encode(tokens[: self.max_length])

        tokens = Packed(map(encoded, examples))
        for remark, lines in remarks.items():
            note(f"{path}:{lines[0]}: {counted(len(lines), 'text')} {remark}")
        return LabeledTexts(tokens, self.labels.targets(path, [(e.line, e.label) for e in examples]))

    def _text_in(self, record: Mapping[str, Any], where: str) -> str:
        column = self.wanted["text"]
        names = column_names(list(map(str, record)), {"text": column}, where)
        try:
            return as_text(list(record.values())[names.index(column)])
        except ValueError as error:
            raise InputError(f"{where}: {column!r} {error}") from None
