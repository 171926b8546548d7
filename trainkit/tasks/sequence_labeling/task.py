"""A sentence in, a tag for each token out."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from torch import Tensor

from trainkit.data.columns.label import LabelMap, require_known
from trainkit.data.columns.text.encoder import TokenOptions
from trainkit.data.columns.text.sequences import padded_targets
from trainkit.data.columns.text.vectors import Vectors
from trainkit.data.encoder import EncodesWords
from trainkit.data.file_task import FileTask
from trainkit.data.readers.records import Record
from trainkit.data.readers.roles import Roles
from trainkit.data.readers.sentences import SentenceFormat, SentenceOptions
from trainkit.data.readers.shards import DataPath, line_name, where
from trainkit.data.readers.tables.header import Wanted
from trainkit.data.readers.tables.options import Delimiter, Encoding, Quoting, Sheet, TableOptions
from trainkit.data.rules import Rules
from trainkit.data.splits.files import Dev, FileSplits, Split, SplitSeed, Test, Train
from trainkit.data.splits.seen import Contents
from trainkit.data.task import Input, RunModel, View
from trainkit.engine.storage.axes import Names, names_of
from trainkit.errors import InputError, counted, listed
from trainkit.heads import Head, Outcome
from trainkit.notes import note
from trainkit.registry import register
from trainkit.signature import Count, about
from trainkit.tasks.sequence_labeling.encoder import WordEncoder
from trainkit.tasks.sequence_labeling.offsets import Offsets, Overlaps
from trainkit.tasks.sequence_labeling.reading import TagReader, Untagged
from trainkit.tasks.sequence_labeling.tags import Tagged, Tagset
from trainkit.tasks.text_classification.base import MaxVocabSize, MinCount

if TYPE_CHECKING:
    from trainkit.data import survey
    from trainkit.data.profile import Guess, Profile

Sample = tuple[Any, list[int] | None]

_MOST_TOKENS_SHOWN = 120
_MOST_CRF_TAGS = 200  # decoding takes time in the square of their number


@dataclass(frozen=True)
class TaggedSentences:
    sentences: Sequence[Tagged]
    encoder: EncodesWords
    tagset: Tagset

    def __len__(self) -> int:
        return len(self.sentences)

    def __getitem__(self, index: int) -> Sample:
        sentence = self.sentences[index]
        return self.encoder.encode(sentence.columns), self.tagset.encode(sentence.tags)

    @property
    def lengths(self) -> list[int]:
        return [len(sentence.tags) for sentence in self.sentences]


def _contents(sentences: Sequence[Tagged]) -> Contents:
    return {"tokens": [" ".join(one.columns[0]) for one in sentences]}, [" ".join(one.tags) for one in sentences]


@register("data", "sequence_labeling")
class SequenceLabeling(FileTask[Tagged]):
    """Sentences with a tag for each token, or texts with spans, from a column file (CoNLL), JSON or a table.

    The model is called with `tokens` (batch, time), `characters` and `features` (batch, time, ...), padded with 0.
    """

    fact_names = (
        *("vocab_size", "num_characters", "feature_sizes", "vectors"),
        *("num_classes", "num_tags", "labels", "allowed_transitions", "class_dim"),
    )
    encoder_options = ("features", "lowercase", "min_count", "max_vocab_size", "vectors")
    defaults: ClassVar[dict[str, Any]] = {
        "model": "bilstm_crf",
        "loss": "cross_entropy",
        "optimizer": {"type": "adamw", "lr": 6e-3, "weight_decay": 0.05, "fused": True},
        "scheduler": {"type": "linear", "warmup": "5%"},
        "trainer": {"clip_grad_norm": 1.0},
    }

    def __init__(
        self,
        train: Train,
        dev: Dev = None,
        test: Test = None,
        *,
        text: Annotated[
            str | None, about("the column of tokens or text, by name or number; default: the first")
        ] = None,
        label: Annotated[str | None, about("the column of tags or spans; default: the last, or upos")] = None,
        features: Annotated[list[str] | None, about("more input columns; default: those between the two")] = None,
        sentence: Annotated[str | None, about("with a row for each token, the column that names its sentence")] = None,
        offsets: Offsets = None,
        overlaps: Overlaps = "error",
        split_seed: SplitSeed = 0,
        split: Split = None,
        label_map: LabelMap = None,
        format: SentenceFormat = None,
        encoding: Encoding = "utf-8",
        columns: Annotated[list[str] | None, about("names for the columns of a file without a header")] = None,
        delimiter: Delimiter = None,
        quoting: Quoting = None,
        sheet: Sheet = None,
        max_length: Annotated[Count, about("a longer training sentence is cut into pieces")] = 400,
        lowercase: Annotated[bool, about("words ignore letter case; their characters keep it")] = True,
        min_count: MinCount = 2,
        max_vocab_size: MaxVocabSize = 50_000,
        vectors: Vectors = None,
    ) -> None:
        if columns and len(set(columns)) < len(columns):
            raise InputError("each column needs a name of its own", "data.columns")
        self.wanted = (text, label, features)
        self.label_map, self.rules = label_map or {}, Rules()
        table_format = None if format in ("conll", "conllu") else format
        table = TableOptions(table_format, encoding, delimiter, quoting, columns, sheet, rules=self.rules)
        self.reader = TagReader(
            SentenceOptions(format, text, label, sentence, table), self.label_map, offsets, overlaps
        )
        self._own_encoder = WordEncoder(TokenOptions(max_length, lowercase, min_count, max_vocab_size, vectors))
        self.encoder: EncodesWords = self._own_encoder  # a model may put its own here
        self.max_length, self.needs = max_length, {"kind": "words", "max_length": max_length}
        settings: dict[str, Any] = {"wanted": self.wanted, "map": label_map, "format": format, "encoding": encoding}
        settings |= {"columns": columns, "delimiter": delimiter, "quoting": quoting, "sheet": sheet}
        settings |= {"sentence": sentence, "offsets": offsets, "overlaps": None if overlaps == "error" else overlaps}
        self.files = FileSplits(
            train,
            dev,
            test,
            split_seed,
            split,
            read=self._tagged,
            settings=settings,
            rules=self.rules,
            contents=_contents,
        )

    def fit(self) -> None:
        path = self.files.path("train")
        try:
            self.roles = self._roles(*self.reader.layout_of(path))
        except InputError as error:
            raise InputError(error.message, error.key or "data.train") from None
        if len(self.roles.columns) > 2:
            features = listed(self.roles.features) or "none"
            note(f"{path}: data.text is {self.roles.text}, data.label {self.roles.label}, data.features {features}")
        sentences = self.files.samples("train")
        self.tagset = Tagset.fit(path, sentences)
        self.encoder.fit([sentence.columns for sentence in sentences])
        self.num_tokens = sum(len(sentence.tags) for sentence in sentences)
        self.num_samples = sum(-(-len(sentence.tags) // self.max_length) for sentence in sentences)

    def fit_from(self, older: Self) -> None:
        self.fit()
        self.tagset = self.tagset.after(older.tagset, self.label_map)
        if isinstance(self.encoder, WordEncoder) and isinstance(older.encoder, WordEncoder):
            places = Names(older.roles.features).places_of(self.roles.features)
            self.encoder.extend(older.encoder, [one.columns for one in self.files.samples("train")], places)

    def names(self) -> dict[str, Names]:
        is_own = self.encoder is self._own_encoder
        inputs = self._own_encoder.named(self.roles.features) if is_own else names_of(self.encoder)
        return inputs | self.tagset.names()

    def fitted_defaults(self) -> dict[str, Any]:
        """A batch has at most about 800 tokens, and a small set still gets many steps an epoch."""
        batch_size = min(self.num_samples // 100, 800 * self.num_samples // self.num_tokens)
        return {
            "data": {"batch_size": max(batch_size, 4)},
            "model": {"type": "bilstm_crf", "head": "crf" if len(self.tagset.tags) <= _MOST_CRF_TAGS else "softmax"},
            "metrics": ["span_f1" if self.tagset.scheme else "accuracy"],
        }

    @classmethod
    def guess(cls, profile: "Profile") -> "Guess | None":
        from trainkit.tasks.sequence_labeling.guess import guess_tagged

        return guess_tagged(profile)

    def suggested_epochs(self) -> int:
        return min(max(round(14 * (200_000 / self.num_tokens) ** 0.2), 5), 40)

    def facts(self) -> dict[str, Any]:
        return {**self.encoder.facts(), **self.tagset.facts(), "class_dim": -1}

    def dataset(self, split: str) -> TaggedSentences:
        path, sentences = self.files.path(split), self.files.samples(split)
        if split == "train" and (lines := [one.line for one in sentences if len(one.tags) > self.max_length]):
            note(
                f"{where(path, lines[0])}: {counted(len(lines), 'sentence')} cut into pieces of data.max_length or less"
            )
            sentences = [piece for sentence in sentences for piece in self.tagset.pieces(sentence, self.max_length)]
        return self._dataset(path, sentences)

    def read(self, path: DataPath) -> TaggedSentences:
        sentences = [sentence for _, sentence in self._tagged(path, {})]
        require_known(path, (tag for sentence in sentences for tag in sentence.tags), self.tagset.tags)
        return self._dataset(path, sentences)

    def collate(self, samples: Sequence[Sample]) -> tuple[Mapping[str, Tensor], Tensor | None]:
        return self.encoder.collate([rows for rows, _ in samples]), padded_targets([target for _, target in samples])

    @property
    def head(self) -> Head:
        return self.tagset.head

    def records(self, path: DataPath) -> Iterator[tuple[int, dict[str, Any]]]:
        return ((record.line, record.fields) for record in self.reader.to_tag(path, self.roles, self.tagset.tags))

    def predict(self, records: Sequence[Mapping[str, Any]], run_model: RunModel) -> list[dict[str, Any]]:
        sentences = [Untagged.of(record, self.roles, f"record {number}") for number, record in enumerate(records, 1)]
        output = run_model([(self.encoder.encode(one.columns), None) for one in sentences])
        results = self.tagset.head.decode(output, [len(one.columns[0]) for one in sentences])
        return [
            ({} if one.has_own_tokens else {"tokens": one.columns[0]})
            | {"prediction": result["prediction"], "spans": one.described(self.tagset.spans(result["prediction"]))}
            | {"probabilities": result["probabilities"]}
            for one, result in zip(sentences, results, strict=True)
        ]

    def inputs(self) -> list[Input]:
        """Features need a value for each token, so then the tokens are the caller's to find."""
        text, features = self.roles.text, self.roles.features
        if features:
            return [Input(text, "tokens", aliases=("tokens", "text")), *(Input(name, "tokens") for name in features)]
        return [Input(text if self.roles.kind == "spans" else "text", "text", aliases=(text, "tokens", "text"))]

    def survey(self, split: "survey.Split") -> "survey.Survey":
        from trainkit.tasks.sequence_labeling.survey import survey_sentences

        return survey_sentences(split, self.files, self.encoder, self.tagset, self.max_length)

    def description(self) -> dict[str, Any]:
        names = {"labels": self.tagset.tags, "columns": [self.roles.text, *self.roles.features]}
        return names | self._own_encoder.description(self.roles.features)

    def example(self, random: Random, length: int) -> Sample:
        return self._own_encoder.example(random, min(length, self.max_length)), None

    def views(self, split: str, mistakes: Mapping[int, Outcome]) -> dict[int, View]:
        """Of a long sentence, the tokens around its first wrong tag."""
        views = {}
        for index, outcome in mistakes.items():
            sentence = self.files.samples(split)[index]
            tokens = list(zip(sentence.columns[0], sentence.tags, outcome.predicted, strict=False))
            first = next(place for place, tag in enumerate(outcome.true) if tag != outcome.predicted[place])
            start = max(0, first - _MOST_TOKENS_SHOWN // 2)
            views[index] = View(
                line_name(self.files.path(split), sentence.line), tokens=tokens[start : start + _MOST_TOKENS_SHOWN]
            )
        return views

    def state_dict(self) -> dict[str, Any]:
        return {
            "format": self.roles.kind,
            "columns": list(self.roles.columns),
            **self.encoder.state_dict(),
            "tags": list(self.tagset.tags),
            "scheme": list(self.tagset.scheme or ()),
            "num_samples": self.num_samples,
            "num_tokens": self.num_tokens,
            **self.rules.state_dict(),
            **self.files.history.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rules.load_state_dict(state)
        self.files.history.load_state_dict(state)
        self.roles = self._roles(state["format"], state["columns"])
        self.encoder.load_state_dict(state)
        if (count := len(self.encoder.facts().get("feature_sizes", ())[1:])) != len(self.roles.features):
            raise InputError(f"the model was trained with {count} of them", "data.features")
        self.tagset = Tagset(state["tags"], state["scheme"])
        self.num_samples, self.num_tokens = state["num_samples"], state["num_tokens"]

    def _roles(self, kind: Any, columns: list[str]) -> Roles:
        text, label, features = self.wanted
        return Roles.choose(kind, columns, text, label, features if self.encoder.takes_features else [])

    def _tagged(self, path: DataPath, wanted: Wanted) -> Iterator[tuple[Record, Tagged]]:
        return self.reader.read(path, self.roles, wanted.get("split"))

    def _dataset(self, path: DataPath, sentences: Sequence[Tagged]) -> TaggedSentences:
        self.tagset.report_unseen(path, sentences)
        return TaggedSentences(sentences, self.encoder, self.tagset)
