"""One text in, another text out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from random import Random
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import Field
from torch import Tensor

from trainkit.data.columns.inputs import Input
from trainkit.data.columns.text.pairs import PairEncoder, Unit
from trainkit.data.columns.text.sequences import padded
from trainkit.data.columns.unlabeled import Fields, read_unlabeled
from trainkit.data.encoder import EncodesPairs, limit_of
from trainkit.data.file_task import FileTask
from trainkit.data.readers.records import Record, text_in
from trainkit.data.readers.shards import DataPath
from trainkit.data.readers.tables.header import Wanted, column_names, folded
from trainkit.data.readers.tables.options import Columns, Delimiter, Encoding, Format, Quoting, Sheet, TableOptions
from trainkit.data.readers.tables.table import read_table
from trainkit.data.splits.files import Dev, FileSplits, Split, SplitSeed, Test, Train
from trainkit.data.task import RunModel
from trainkit.engine.storage.axes import Names, names_of
from trainkit.errors import InputError
from trainkit.generation.decoding import Decoding, NumBeams, Prompt, SampleSeed, Temperature, TopP
from trainkit.generation.task import Example, Question
from trainkit.heads.head import IGNORED
from trainkit.notes import note
from trainkit.registry import register
from trainkit.signature import Count, about
from trainkit.tasks.text_to_text.defaults import epochs_for, metrics_for, sized_defaults
from trainkit.tasks.text_to_text.samples import Row, Sample, Samples, rows_in, samples_of, shortened
from trainkit.training.extensions.generations import Generations, NumGenerations

if TYPE_CHECKING:
    from trainkit.data import survey
    from trainkit.data.profile import Guess, Profile

Tokens = Annotated[Unit, about("words are what stands between spaces; auto goes by the data")]


@register("data", "text_to_text")
class TextToText(FileTask[Row]):
    """A source text and the target text to write for it, from a table or JSON Lines.

    The model is called with `source` and `written`, both (batch, time) and padded with 0.
    """

    head = None
    encoder_options = ("source_tokens", "target_tokens")
    defaults: ClassVar[dict[str, Any]] = {
        "model": "seq2seq",
        "loss": {"type": "cross_entropy", "class_dim": -1},
        "optimizer": {"type": "adamw", "lr": 3e-3, "betas": [0.9, 0.98], "weight_decay": 0.1, "fused": True},
        "scheduler": {"type": "linear", "warmup": "5%"},
        "trainer": {"clip_grad_norm": 1.0},
    }

    def __init__(
        self,
        train: Train,
        dev: Dev = None,
        test: Test = None,
        *,
        source_column: Annotated[str, about("the column of texts to read")] = "source",
        target_column: Annotated[str, about("the column of texts to write")] = "target",
        source_prefix: Annotated[str, about("put before each source, as in 'summarize: ' for T5")] = "",
        split_seed: SplitSeed = 0,
        split: Split = None,
        format: Format = None,
        encoding: Encoding = "utf-8",
        delimiter: Delimiter = None,
        quoting: Quoting = None,
        columns: Columns = None,
        sheet: Sheet = None,
        source_tokens: Tokens = "auto",
        target_tokens: Tokens = "auto",
        max_length: Annotated[int, Field(ge=4), about("the tokens that are kept of a source or a target")] = 512,
        max_new_tokens: Annotated[Count | None, about("default: a quarter over train's longest target")] = None,
        temperature: Temperature = 0.0,
        top_p: TopP = 1.0,
        num_beams: NumBeams = 1,
        sample_seed: SampleSeed = None,
        num_generations: NumGenerations = 3,
    ) -> None:
        if folded(source_column) == folded(target_column):
            problem = f"{target_column!r} is the column of data.source_column too"
            raise InputError(f"{problem}; name another", "data.target_column")
        self.source_column, self.target_column, self.prefix = source_column, target_column, source_prefix
        self.wanted = {"source_column": source_column, "target_column": target_column}
        self.table = TableOptions(format, encoding, delimiter, quoting, columns, sheet)
        self.rules = self.table.rules
        self.files = FileSplits(
            train,
            dev,
            test,
            split_seed,
            split,
            read=self._rows,
            settings={**self.wanted, **self.table.settings},
            rules=self.rules,
            contents=lambda rows: ({"source": [row.source for row in rows]}, [row.target for row in rows]),
            group_of=lambda row: row.source,
        )
        self._own_encoder = PairEncoder(source_tokens, target_tokens, max_length)
        self.encoder: EncodesPairs = self._own_encoder  # a model may put its own here
        self.needs = {"kind": "text_to_text", "max_length": max_length}
        self._max_new_tokens, self.num_generations = max_new_tokens, num_generations
        self._decoding = Decoding(1, temperature, top_p, num_beams, sample_seed)
        self._longest_target, self._noted = 0, set[str]()
        self._train: Samples | None = None

    @classmethod
    def guess(cls, profile: "Profile") -> "Guess | None":
        from trainkit.tasks.text_to_text.guess import guess_pairs

        return guess_pairs(profile)

    def fit(self) -> None:
        self._fit(None)

    def fit_from(self, older: Self) -> None:
        self._fit(older.encoder)

    def fitted_defaults(self) -> dict[str, Any]:
        rows = self.files.samples("train")
        return sized_defaults(len(rows), sum(self.dataset("train").lengths)) | {"metrics": metrics_for(rows)}

    def suggested_epochs(self) -> int:
        return epochs_for(len(self.files.samples("train")))

    def facts(self) -> dict[str, Any]:
        return self.encoder.facts()

    def names(self) -> dict[str, Names]:
        return names_of(self.encoder)

    def dataset(self, split: str) -> Samples:
        if split == "train" and self._train:
            return self._train
        samples = samples_of(self.files.path(split), self.files.samples(split), self.encoder, self.prefix)
        if split == "train":
            self._train = samples
        return samples

    def read(self, path: DataPath) -> Samples:
        return samples_of(path, [row for _, row in self._rows(path, {})], self.encoder, self.prefix)

    def collate(self, samples: Sequence[Sample]) -> tuple[dict[str, Tensor], Tensor]:
        targets = [sample.target for sample in samples]
        return self.encoder.collate([sample.source for sample in samples], targets), padded(targets, IGNORED)

    def records(self, path: DataPath) -> Iterator[tuple[int, Fields]]:
        return read_unlabeled(path, {"source_column": self.source_column}, self.table, self.target_column)

    def predict(self, records: Sequence[Mapping[str, Any]], run_model: RunModel) -> list[dict[str, Any]]:
        """Reached only by a model that cannot write."""
        raise InputError("to write texts, it needs a method continuation(prompts)", "model")

    def inputs(self) -> list[Input]:
        return [Input(self.source_column, "text")]

    def decoding(self) -> Decoding:
        most = self._max_new_tokens or self._longest_target + self._longest_target // 4 + 1
        return self.encoder.limited(replace(self._decoding, max_new_tokens=most))

    def prompt(self, record: Mapping[str, Any], where: str) -> Prompt:
        where = record.where if isinstance(record, Fields) else where
        names = column_names(list(map(str, record)), {"source_column": self.source_column}, where)
        text = text_in(dict(zip(names, record.values(), strict=True)), self.source_column, where)
        tokens = self.encoder.source(self.prefix + text)
        if len(tokens) > self.encoder.max_length:
            self._note_once(where, f"long sources are cut to {limit_of(self.encoder, 'data.max_length')} tokens")
        if self.encoder.unknown in tokens:
            self._note_once(where, "this is the first source with tokens that the model does not know")
        return Prompt(shortened(tokens, self.encoder.max_length), text)

    def text(self, prompt: Sequence[int], added: Sequence[int]) -> str:
        return self.encoder.decode(added).strip()

    def questions(self, samples: Sequence[Sample]) -> list[Question]:
        by_source = {sample.text: sample for sample in samples}
        return [Question(Prompt(one.source, one.text), one.references) for one in by_source.values()]

    def examples(self, split: str, count: int) -> list[Example]:
        """Spread over the split, which may be sorted."""
        rows = list({row.source: row for row in self.files.samples(split)}.values())
        return [
            Example(row.line, self._prompt_of(row), row.source, row.target)
            for row in rows[:: max(len(rows) // count, 1)][:count]
        ]

    def extensions(self) -> dict[str, Any]:
        return {"generations": Generations(self, self.num_generations)}

    def survey(self, split: "survey.Split") -> "survey.Survey":
        from trainkit.tasks.text_to_text.survey import survey_pairs

        return survey_pairs(split, self.files, self.encoder)

    def description(self) -> dict[str, Any]:
        about = {"columns": [self.source_column], "source_prefix": self.prefix}
        return about | {"max_new_tokens": self.decoding().max_new_tokens} | self._own_encoder.description()

    def example(self, random: Random, length: int) -> Sample:
        return Sample(*self._own_encoder.example(random, length))

    def state_dict(self) -> dict[str, Any]:
        state = self.encoder.state_dict() | {"longest_target": self._longest_target}
        return state | self.rules.state_dict() | self.files.history.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for part in (self.rules, self.files.history, self.encoder):
            part.load_state_dict(state)
        self._longest_target, self._train = state["longest_target"], None

    def _fit(self, older: object) -> None:
        rows, self._train = self.files.samples("train"), None
        self.encoder.fit([self.prefix + row.source for row in rows], [row.target for row in rows], older)
        self._longest_target = max(len(sample.target) for sample in self.dataset("train"))

    def _rows(self, path: DataPath, columns: Wanted) -> Iterator[tuple[Record, Row]]:
        records = read_table(path, {**self.wanted, **columns}, self.table)
        return rows_in(path, records, self.source_column, self.target_column)

    def _prompt_of(self, row: Row) -> Prompt:
        return Prompt(shortened(self.encoder.source(self.prefix + row.source), self.encoder.max_length), row.source)

    def _note_once(self, where: str, remark: str) -> None:
        if remark not in self._noted:
            self._noted.add(remark)
            note(f"{where}: {remark}")
