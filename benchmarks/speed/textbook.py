"""The text models and their loaders as tutorials write them, at the sizes of trainkit's own.

A sample is `(*inputs, target)`, encoded once. `tally` gives a numerator and a denominator of the dev score.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence, pad_sequence
from torchcrf import CRF

_WORD_LENGTH = 16


class Numbering:
    """0 is padding. 1 stands for all that train has less than twice."""

    def __init__(self, values: Iterable[str]) -> None:
        kept = [value for value, count in Counter(values).items() if count > 1]
        self.numbers, self.size = {value: number for number, value in enumerate(kept, 2)}, len(kept) + 2

    def __call__(self, values: Iterable[str]) -> np.ndarray:
        return np.array([self.numbers.get(value, 1) for value in values], np.int64)


def pad(samples: Sequence[tuple[Any, ...]]) -> tuple[Tensor, ...]:
    """Pads each sequence to the longest of its batch."""
    return tuple(
        torch.tensor(column) if isinstance(column[0], int) else pad_sequence(list(map(torch.from_numpy, column)), True)
        for column in zip(*samples, strict=True)
    )


class TextCnn(nn.Module):
    """Kim (2014), with random embeddings."""

    def __init__(self, vocab_size: int, num_classes: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, 64, padding_idx=0)
        nn.init.uniform_(self.embedding.weight[1:], -0.25, 0.25)
        self.convolutions = nn.ModuleList(nn.Conv1d(64, 100, size) for size in (2, 3, 4))
        self.dropout = nn.Dropout(0.5)
        self.output = nn.Linear(3 * 100, num_classes)

    def forward(self, tokens: Tensor) -> Tensor:
        embedded = self.embedding(tokens).transpose(1, 2)  # (batch, width, time)
        pooled = [convolution(embedded).relu().max(2).values for convolution in self.convolutions]
        return self.output(self.dropout(torch.cat(pooled, 1)))

    def loss(self, logits: Tensor, target: Tensor) -> Tensor:
        return nn.functional.cross_entropy(logits, target, label_smoothing=0.1)

    def tally(self, logits: Tensor, target: Tensor) -> tuple[int, int]:
        return int((logits.argmax(1) == target).sum()), len(target)


class BiLstmCrf(nn.Module):
    """Ma and Hovy (2016), with an embedding of parts of speech: a packed LSTM under pytorch-crf."""

    def __init__(self, vocab_size: int, num_characters: int, num_parts: int, tags: list[str]) -> None:
        super().__init__()
        self.words = nn.Embedding(vocab_size, 64, padding_idx=0)
        nn.init.uniform_(self.words.weight[1:], -((3 / 64) ** 0.5), (3 / 64) ** 0.5)
        self.characters = nn.Embedding(num_characters, 24, padding_idx=0)
        self.convolution = nn.Conv1d(24, 96, 4)
        self.parts = nn.Embedding(num_parts, 32, padding_idx=0)
        self.lstm = nn.LSTM(64 + 96 + 32, 128, batch_first=True, bidirectional=True)
        self.dropout = nn.Dropout(0.35)
        self.output = nn.Linear(2 * 128, len(tags))
        self.crf = CRF(len(tags), batch_first=True)
        self.tags = tags

    def forward(self, words: Tensor, characters: Tensor, parts: Tensor) -> dict[str, Tensor]:
        mask = words != 0
        spellings = self.convolution(self.characters(characters.flatten(0, 1)).transpose(1, 2)).max(2).values
        embedded = torch.cat([self.words(words), spellings.unflatten(0, words.shape), self.parts(parts)], 2)
        packed = pack_padded_sequence(self.dropout(embedded), mask.sum(1).cpu(), True, enforce_sorted=False)
        hidden, _ = pad_packed_sequence(self.lstm(packed)[0], batch_first=True)
        return {"emissions": self.output(self.dropout(hidden)), "mask": mask}

    def loss(self, output: dict[str, Tensor], target: Tensor) -> Tensor:
        return -self.crf(output["emissions"], target, output["mask"], reduction="token_mean")

    def tally(self, output: dict[str, Tensor], target: Tensor) -> tuple[int, int]:
        hits = count = 0
        for path, row in zip(self.crf.decode(output["emissions"], output["mask"]), target.tolist(), strict=True):
            found, true = (spans_of([self.tags[tag] for tag in tags]) for tags in (path, row[: len(path)]))
            hits, count = hits + 2 * len(found & true), count + len(found) + len(true)
        return hits, count


def spans_of(tags: Sequence[str]) -> set[tuple[int, int, str]]:
    """Of BIO tags. As in the CoNLL script, a stray I opens a span."""
    spans, start = set(), 0
    for end, (tag, following) in enumerate(zip(tags, [*tags[1:], "O"], strict=True), 1):
        if tag == "O" or following != f"I{tag[1:]}":
            if tag != "O":
                spans.add((start, end, tag[2:]))
            start = end
    return spans


def classifier(task: Any) -> tuple[nn.Module, list[Any], list[Any]]:
    """A model, and the train and dev samples of a fitted `text_classification` task."""
    train, dev = (
        [(tokens, label) for (tokens,), label in zip(rows.tokens, rows.labels.tolist(), strict=True)]
        for rows in map(task.files.samples, ("train", "dev"))
    )
    words = Numbering(token.lower() for tokens, _ in train for token in tokens)
    labels = sorted({label for _, label in train + dev})

    def encoded(split: list[Any]) -> list[Any]:
        return [(words(map(str.lower, tokens)), labels.index(label)) for tokens, label in split]

    return TextCnn(words.size, len(labels)), encoded(train), encoded(dev)


def tagger(task: Any) -> tuple[nn.Module, list[Any], list[Any]]:
    """The same for a `sequence_labeling` task whose one feature is the part of speech."""
    train, dev = ([(*one.columns, one.tags) for one in task.files.samples(split)] for split in ("train", "dev"))
    words = Numbering(token.lower() for tokens, _, _ in train for token in tokens)
    characters = Numbering("".join(token for tokens, _, _ in train for token in tokens))
    parts = Numbering(part for _, column, _ in train for part in column)
    names = sorted({tag for _, _, tags in train + dev for tag in tags})

    def encoded(tokens: Sequence[str], column: Sequence[str], tags: Sequence[str]) -> tuple[np.ndarray, ...]:
        spellings = np.zeros((len(tokens), _WORD_LENGTH), np.int64)
        for row, token in zip(spellings, tokens, strict=True):
            row[: len(token)] = characters(token[:_WORD_LENGTH])
        return words(map(str.lower, tokens)), spellings, parts(column), np.array([names.index(tag) for tag in tags])

    model = BiLstmCrf(words.size, characters.size, parts.size, names)
    return model, [encoded(*one) for one in train], [encoded(*one) for one in dev]
