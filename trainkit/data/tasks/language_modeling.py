"""A stream of text, in which each character is predicted from those before it."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from trainkit.data.file_task import FileTask
from trainkit.data.readers.header import Wanted, column_names
from trainkit.data.readers.options import Encoding, TableOptions
from trainkit.data.readers.records import Record, as_text
from trainkit.data.readers.table import read_table
from trainkit.data.readers.text import read_blocks, read_lines
from trainkit.data.sequences import padded
from trainkit.data.splits import Dev, Test, Train
from trainkit.data.tails import Passage, TailSplits
from trainkit.data.task import RunModel
from trainkit.engine.options import Count, about
from trainkit.engine.randomness import generator_for
from trainkit.errors import InputError, counted, listed, shown
from trainkit.notes import note
from trainkit.registry import register

Sample = tuple[list[int], list[int] | None]

_UNKNOWN = 0
_START = "\n"  # what a text follows, so that its first character is predicted too
_TABLES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx")


class Alphabet:
    def __init__(self, characters: str = _START) -> None:
        self.characters = characters
        self.numbers = {character: number for number, character in enumerate(characters, _UNKNOWN + 1)}

    def encode(self, text: str) -> list[int]:
        return [self.numbers.get(character, _UNKNOWN) for character in text]


@dataclass(frozen=True)
class Windows:
    """Each character is the target of one window, unless windows are `shifted` at random for training."""

    text: str
    alphabet: Alphabet
    size: int
    shifted: bool

    def __len__(self) -> int:
        return -(-len(self.text) // self.size)

    def __getitem__(self, index: int) -> Sample:
        start = range(0, len(self.text), self.size)[index]
        if self.shifted:
            start += int(torch.randint(self.size, ())) - self.size // 2
            start = max(min(start, len(self.text) - self.size), 0)
        numbers = self.alphabet.encode(
            (self.text[start - 1] if start else _START) + self.text[start : start + self.size]
        )
        return numbers[:-1], numbers[1:]


@register("data", "language_modeling")
class LanguageModeling(FileTask[Passage]):
    """Plain text, by character.

    The model is called with `tokens`, of shape (batch, time), and gives the logits of each next one.
    """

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
        encoding: Encoding = "utf-8",
        context_length: Annotated[Count, about("the most characters that the model sees at once")] = 128,
        continuation_length: Annotated[Count, about("the characters that predict adds")] = 200,
        temperature: Annotated[float, Field(ge=0, le=100), about("in predict; 0 takes the likeliest character")] = 0.8,
    ) -> None:
        self.encoding, self.context_length = encoding, context_length
        self.continuation_length, self.temperature = continuation_length, temperature
        settings = {"encoding": encoding, "context_length": context_length}
        self.files = TailSplits(train, dev, test, 0, None, read=self._passages, settings=settings)
        self.alphabet, self.num_tokens = Alphabet(), 0

    def fit(self) -> None:
        (passage,) = self.files.samples("train")
        self.alphabet, self.num_tokens = Alphabet("".join(sorted({_START, *passage.text}))), len(passage.text)

    def fitted_defaults(self) -> dict[str, Any]:
        """A batch has about 1,000 characters. A short text gets smaller ones, and dropout, as it is read often."""
        batch_tokens = min(self.num_tokens // 100, 1024)
        return {
            "data": {"batch_size": max(batch_tokens // self.context_length, 2)},
            "model": {"type": "gpt", "dropout": 0.1 if self.num_tokens < 300_000 else 0.0},
        }

    def suggested_epochs(self) -> int:
        return min(max(round(2 * (1e6 / self.num_tokens) ** 0.5), 1), 20)

    def facts(self) -> dict[str, Any]:
        return {"vocab_size": len(self.alphabet.numbers) + 1, "context_length": self.context_length, "class_dim": -1}

    def dataset(self, split: str) -> Windows:
        (passage,) = self.files.samples(split)
        return self._windows(self.files.path(split), passage, shifted=split == "train")

    def read(self, path: Path) -> Windows:
        ((_, passage),) = self._passages(path, {})
        return self._windows(path, passage, shifted=False)

    def places(self, split: str) -> tuple[Path, set[int] | None]:
        path, lines = super().places(split)
        if lines is not None:
            (passage,) = self.files.samples(split)
            lines = set(range(passage.line, passage.line_of(len(passage.text) - 1) + 1))
        return path, lines

    def collate(self, samples: Sequence[Sample]) -> tuple[dict[str, Tensor], Tensor | None]:
        targets = [torch.tensor(target) for _, target in samples if target is not None]
        target = pad_sequence(targets, batch_first=True, padding_value=-100) if targets else None
        return {"tokens": padded([tokens for tokens, _ in samples])}, target

    def records(self, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
        """The rows of a table with a column `text`; of any other file, each line."""
        first_line = next((line for _, line in read_lines(path, self.encoding) if line.strip()), "")
        if _is_table(path) or re.fullmatch(r'\s*\{\s*".*\}\s*', first_line):  # standard input has no suffix
            rows = read_table(path, {"text": "text"}, TableOptions(encoding=self.encoding, predicted=""))
            return ((row.line, row.fields) for row in rows)
        return ((number, {"text": line}) for number, line in read_lines(path, self.encoding))

    def predict(self, records: Sequence[Mapping[str, Any]], run_model: RunModel) -> list[dict[str, Any]]:
        prompts = [_prompt(record, f"record {number}") for number, record in enumerate(records, 1)]
        return [{"prediction": self._continuation(prompt, run_model)} for prompt in prompts]

    def state_dict(self) -> dict[str, Any]:
        return {"characters": self.alphabet.characters, "num_tokens": self.num_tokens}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.alphabet, self.num_tokens = Alphabet(state["characters"]), state["num_tokens"]

    def _passages(self, path: Path, _: Wanted) -> Iterator[tuple[Record, Passage]]:
        if _is_table(path):
            raise InputError(f"{path} is a table; save its texts as plain text, in a .txt file")
        blocks, size = [], 0
        for block in read_blocks(path, self.encoding):
            if size:
                note(f"{path}: read {size:,} characters so far")
            blocks.append(block)
            size += len(block)
        if not size:
            raise InputError(f"{path} is empty")
        yield Record(path, 1, {}), Passage(1, "".join(blocks))

    def _windows(self, path: Path, passage: Passage, shifted: bool) -> Windows:
        if unseen := set(passage.text).difference(self.alphabet.characters):
            counts = Counter(character for character in passage.text if character in unseen)
            note(
                f"{path}:{passage.line_of(passage.text.index(next(iter(counts))))}: train lacks"
                f" {counted(counts.total(), 'character')} ({listed(map(shown, counts))}); each is scored as unknown"
            )
        return Windows(passage.text, self.alphabet, self.context_length, shifted)

    def _continuation(self, prompt: str, run_model: RunModel) -> str:
        """Alone in its batch and seeded by its prompt: not even rounding depends on the other records."""
        text, generator = _START + prompt, generator_for("continuation", prompt)
        for _ in range(self.continuation_length):
            output = run_model([(self.alphabet.encode(text[-self.context_length :]), None)])
            logits = (output["logits"] if isinstance(output, Mapping) else output)[0, -1, _UNKNOWN + 1 :].float().cpu()
            noise = -torch.empty_like(logits).exponential_(generator=generator).log()  # Gumbel: the maximum is a draw
            text += self.alphabet.characters[int((logits + self.temperature * noise).argmax())]
        return text[-self.continuation_length :]


def _is_table(path: Path) -> bool:
    return path.name.lower().removesuffix(".gz").endswith(_TABLES)


def _prompt(record: Mapping[str, Any], where: str) -> str:
    """A text keeps its spaces and line ends, which say how it goes on."""
    names = column_names(list(map(str, record)) or ["text"], {"text": "text"}, where)
    value = dict(zip(names, record.values(), strict=False)).get("text")
    try:
        return value if isinstance(value, str) else as_text(value)
    except ValueError as error:
        raise InputError(f"{where}: 'text' {error}") from None
