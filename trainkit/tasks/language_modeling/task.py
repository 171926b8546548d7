"""A stream of text, or responses to prompts, in which each token is predicted from those before it."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from random import Random
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from torch import Tensor

from trainkit.data.columns.text.corpus import EncodesCorpus, Passage, read_corpus
from trainkit.data.columns.text.sequences import padded_targets
from trainkit.data.encoder import EncodesLanguage, LimitsDecoding, follow, limit_of
from trainkit.data.file_task import SplitTask
from trainkit.data.readers.records import Dropped, Record, text_in
from trainkit.data.readers.shards import DataPath, data_path, is_glob, numbered_shards, parts_of, shards_of, where
from trainkit.data.readers.tables.header import Wanted, column_names, folded
from trainkit.data.readers.tables.options import Encoding, TableOptions
from trainkit.data.readers.tables.table import format_by_suffix, read_table
from trainkit.data.readers.text import first_filled, read_lines
from trainkit.data.rules import Rules
from trainkit.data.splits.files import Dev, FileSplits, SplitSeed, Test, Train
from trainkit.data.splits.seen import Contents
from trainkit.data.task import Input, RunModel
from trainkit.engine.storage.axes import Names, names_of
from trainkit.errors import InputError, counted, listed, shown
from trainkit.generation.decoding import Decoding, NumBeams, Prompt, SampleSeed, Temperature, TopP
from trainkit.generation.task import predict_texts
from trainkit.notes import note
from trainkit.registry import register
from trainkit.signature import Count, about
from trainkit.tasks.language_modeling.alphabet import Alphabet
from trainkit.tasks.language_modeling.datasets import PromptPair, PromptPairs, Sample, Windows, unknown_in
from trainkit.tasks.language_modeling.scored import Scored
from trainkit.tasks.language_modeling.tails import TailSplits

if TYPE_CHECKING:
    from trainkit.data import survey
    from trainkit.data.profile import Guess, Profile


@register("data", "language_modeling")
class LanguageModeling(SplitTask):
    """Plain text, or prompts and responses from JSON Lines or a table.

    The model is called with `tokens`, of shape (batch, time), and gives the logits of each next one.
    """

    head = None
    fact_names = ("vocab_size", "context_length", "class_dim")
    defaults: ClassVar[dict[str, Any]] = {
        "model": "gpt",
        "loss": "cross_entropy",
        "optimizer": {"type": "adamw", "lr": 4e-3, "betas": [0.9, 0.99], "weight_decay": 0.1, "fused": True},
        "scheduler": {"type": "linear", "warmup": "5%"},
        "metrics": ["perplexity"],
        "trainer": {"clip_grad_norm": 1.0},
    }

    def __init__(
        self,
        train: Train,
        dev: Dev = None,
        test: Test = None,
        *,
        prompt: Annotated[str, about("in a table, the column of prompts")] = "prompt",
        response: Annotated[str, about("in a table, the column of responses")] = "response",
        split_seed: SplitSeed = 0,
        encoding: Encoding = "utf-8",
        context_length: Annotated[Count | None, about("the most tokens at once; default: 128, for pairs 1024")] = None,
        continuation_length: Annotated[Count, about("the most tokens that predict adds")] = 200,
        temperature: Annotated[
            Temperature | None, about("in predict; 0 takes the likeliest token; default: 0.8, for pairs or beams 0")
        ] = None,
        top_p: TopP = 1.0,
        num_beams: NumBeams = 1,
        sample_seed: SampleSeed = None,
    ) -> None:
        if folded(prompt) == folded(response):
            raise InputError(f"{response!r} is the column of data.prompt too; name another", "data.response")
        self.has_pairs, self.encoding = _is_table(data_path(train)), encoding
        self.columns = {"prompt": prompt, "response": response}
        self.asked = {"prompt": prompt} if self.has_pairs else {"text": "text"}
        if temperature is None:
            temperature = 0.0 if self.has_pairs or num_beams > 1 else 0.8
        self._decoding = Decoding(continuation_length, temperature, top_p, num_beams, sample_seed)
        length = context_length or (1024 if self.has_pairs else 128)
        self.rules = Rules()
        settings = {"encoding": encoding, "context_length": length}
        if self.has_pairs:
            settings |= self.columns
            self.files = FileSplits(
                train,
                dev,
                test,
                split_seed,
                None,
                read=self._prompt_pairs,
                settings=settings,
                rules=self.rules,
                contents=_contents,
            )
        else:
            self.files = TailSplits(train, dev, test, 0, None, read=self._passage, settings=settings, rules=self.rules)
        self._alphabet = Alphabet(length, self.has_pairs)
        self.encoder: EncodesLanguage = self._alphabet  # a model may put its own here
        self.needs = {"kind": "language", "max_length": length, "pairs": self.has_pairs}
        self.needs |= {"temperature": temperature, "most_new": continuation_length}
        self.num_characters = 0

    def fit(self) -> None:
        train = self.files.samples("train")
        if self.has_pairs:
            texts = [text for _, *texts in train for text in texts]
            self.num_characters = sum(map(len, texts))
        else:
            texts = [train.passage.characters if isinstance(self.encoder, EncodesCorpus) else train.passage[:]]
            self.num_characters = len(train.passage)
        self.encoder.fit(texts)

    def fit_from(self, older: Self) -> None:
        self.fit()
        follow(self.encoder, older.encoder, ())

    def names(self) -> dict[str, Names]:
        return names_of(self.encoder)

    def fitted_defaults(self) -> dict[str, Any]:
        """A batch has about 1,000 tokens. A short text gets smaller ones, and dropout, as it is read often."""
        batch_tokens = min(self.num_characters // 100, 1024)
        return {
            "data": {"batch_size": 8 if self.has_pairs else max(batch_tokens // self.encoder.max_length, 2)},
            "model": {"type": "gpt", "dropout": 0.1 if self.num_characters < 300_000 else 0.0},
        }

    @classmethod
    def guess(cls, profile: "Profile") -> "Guess | None":
        from trainkit.tasks.language_modeling.guess import guess_language

        return guess_language(profile)

    def suggested_epochs(self) -> int:
        return min(max(round(2 * (1e6 / self.num_characters) ** 0.5), 1), 20)

    def facts(self) -> dict[str, Any]:
        return self.encoder.facts() | {"context_length": self.encoder.max_length, "class_dim": -1}

    def dataset(self, split: str) -> Windows | PromptPairs:
        if self.has_pairs:
            return self._pairs(self.files.path(split), self.files.samples(split))
        return self._windows(self.files.samples(split).passage, is_train=split == "train")

    def read(self, path: DataPath) -> Windows | PromptPairs:
        if self.has_pairs:
            return self._pairs(path, [pair for _, pair in self._prompt_pairs(path, {})])
        return self._windows(self._passage(path), is_train=False)

    def collate(self, samples: Sequence[Sample]) -> tuple[dict[str, Tensor], Tensor | None]:
        inputs = self.encoder.collate([tokens for tokens, _ in samples])
        return inputs, padded_targets([target for _, target in samples])

    def records(self, path: DataPath) -> Iterator[tuple[int, dict[str, Any]]]:
        """The rows of a table; of any other file, each line."""
        first_line = "" if _is_table(path) else first_filled(read_lines(shards_of(path)[0], self.encoding))
        if _is_table(path) or re.fullmatch(r'\{\s*".*\}', first_line):  # standard input has no suffix
            rows = read_table(path, self.asked, TableOptions(encoding=self.encoding, predicted="", rules=self.rules))
            return ((row.line, row.fields) for row in rows)
        (column,) = self.asked.values()
        return (
            (offset + number, {column: line})
            for offset, shard in numbered_shards(path)
            for number, line in read_lines(shard, self.encoding)
        )

    def predict(self, records: Sequence[Mapping[str, Any]], run_model: RunModel) -> list[dict[str, Any]]:
        return predict_texts(self, records, partial(Scored, self.encoder, run_model))

    def decoding(self) -> Decoding:
        decoding = replace(self._decoding, stops=self.encoder.stops)
        return self.encoder.limited(decoding) if isinstance(self.encoder, LimitsDecoding) else decoding

    def prompt(self, record: Mapping[str, Any], where: str) -> Prompt:
        (column,) = self.asked.values()
        names = column_names(list(map(str, record)) or [column], self.asked, where)
        text = _as_written(dict(zip(names, record.values(), strict=False)), column, where)
        return Prompt(self.encoder.prompt(text), text)

    def text(self, prompt: Sequence[int], added: Sequence[int]) -> str:
        return self.encoder.decode(list(prompt), list(added))

    def inputs(self) -> list[Input]:
        return [Input(name, "text") for name in self.asked.values()]

    def survey(self, split: "survey.Split") -> "survey.Survey":
        from trainkit.tasks.language_modeling.survey import survey_pairs, survey_stream

        if self.has_pairs:
            return survey_pairs(split, self.files, self.encoder)
        return survey_stream(split, self.files.samples(split.name).passage, self.encoder)

    def description(self) -> dict[str, Any]:
        return {"columns": list(self.asked.values()), **self._alphabet.description()}

    def example(self, random: Random, length: int) -> Sample:
        text = "".join(random.choices(self._alphabet.characters, k=length - 1))
        return self._alphabet.prompt(text)[-self._alphabet.max_length :], None

    def state_dict(self) -> dict[str, Any]:
        return (
            self.encoder.state_dict()
            | {"num_tokens": self.num_characters, "has_pairs": self.has_pairs}
            | self.rules.state_dict()
            | self.files.history.state_dict()
        )

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rules.load_state_dict(state)
        if state.get("has_pairs") and not self.has_pairs and not parts_of(self.files.path("train"))[0].is_file():
            problem = "the run learnt from prompts and responses, and its training data no longer shows that"
            raise InputError(f"{problem}; restore it, or override data.train=gone.jsonl", "data.train")
        self.files.history.load_state_dict(state)
        self.encoder.load_state_dict(state)
        self.num_characters = state["num_tokens"]

    def _passage(self, path: DataPath) -> Passage:
        if _is_table(path):
            raise InputError(f"{path} is a table, and train is not; save its texts as plain text, in a .txt file")
        return read_corpus(path, self.encoding)

    def _prompt_pairs(self, path: DataPath, _: Wanted) -> Iterator[tuple[Record, PromptPair]]:
        dropped, is_empty = Dropped(path), True
        try:
            for record in read_table(path, self.columns, TableOptions(encoding=self.encoding, rules=self.rules)):
                texts = [_as_written(record.fields, name, record.where) for name in self.columns.values()]
                if texts[1].strip():
                    is_empty = False
                    yield record, PromptPair(record.line, *texts)
                else:
                    dropped.add(record.line, f"with nothing in {self.columns['response']!r}")
        except InputError as error:
            hint = "\ntrain is a table, so it is read as prompts and responses; plain text goes in a .txt file"
            raise InputError(error.message + hint * (error.key == "data.prompt"), error.key) from None
        dropped.report()
        if is_empty:
            raise InputError(f"{path}: no row has a response in {self.columns['response']!r}")

    def _windows(self, passage: Passage, is_train: bool) -> Windows:
        encoder = self.encoder
        _note_unknown(*unknown_in(passage, encoder))
        tokens = encoder.corpus(passage) if isinstance(encoder, EncodesCorpus) else encoder.stream(passage[:])
        return Windows(tokens, encoder.start, encoder.max_length, is_train)

    def _pairs(self, path: DataPath, samples: Sequence[PromptPair]) -> PromptPairs:
        encoder = self.encoder
        if unknown := encoder.unknown("".join(text for _, *texts in samples for text in texts)):
            first = next(iter(unknown))
            _note_unknown(unknown, where(path, next(one.line for one in samples if first in one.prompt + one.response)))
        pairs = PromptPairs(samples, encoder)
        if lines := pairs.cut_lines:
            limit = limit_of(encoder, "data.context_length")
            note(f"{where(path, lines[0])}: {counted(len(lines), 'pair')} cut to {limit} {encoder.unit}s")
        return pairs


def _note_unknown(unknown: Counter[str], place: str) -> None:
    if unknown:
        which = f"{counted(unknown.total(), 'character')} ({listed(map(shown, unknown))})"
        note(f"{place}: train lacks {which}; each is scored as unknown")


def _contents(pairs: Sequence[PromptPair]) -> Contents:
    return {"prompt": [pair.prompt for pair in pairs]}, [pair.response for pair in pairs]


def _is_table(path: DataPath) -> bool:
    """By the suffix. Only where there is none, as for a folder, by the files that are there."""
    first = parts_of(path)[0]
    if not format_by_suffix(first) and (first.is_dir() or is_glob(first)):
        with suppress(InputError):
            first = shards_of(first)[0]
    return format_by_suffix(first) is not None


def _as_written(fields: Mapping[str, Any], column: str, where: str) -> str:
    """A text keeps its spaces and line ends, which say how it goes on."""
    return value if isinstance(value := fields.get(column), str) else text_in(fields, column, where)
