"""What a tagger sees of a token: its word, its shape, its characters and its values in other columns."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from random import Random
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from trainkit.data.columns.text.encoder import TokenOptions
from trainkit.data.columns.text.vectors import WordVectors
from trainkit.data.columns.text.vocabulary import Vocabulary, commonest, count_tokens
from trainkit.data.encoder import KnownTokens
from trainkit.engine.storage.axes import Names

Rows = NDArray[np.int32]
"""A row for each token: its word, its characters, its shape, and a number for each feature."""

_PADDING, _UNKNOWN, _EDGE = range(3)
_HEAD, _TAIL = 6, 8  # the characters that are kept of a long token; inflection is mostly at the end
_WIDTH = _HEAD + _TAIL + 2


class Symbols:
    """Numbers for the values of one column. A rare value is unknown, so that the model learns what that means."""

    def __init__(self, values: Iterable[str]) -> None:
        self.numbers = {value: number for number, value in enumerate(values, _EDGE + 1)}
        self.size = len(self.numbers) + _EDGE + 1

    @classmethod
    def fit(cls, counts: Counter[str], max_size: int) -> "Symbols":
        return cls(commonest(counts, 2)[:max_size])

    def after(self, older: "Symbols") -> "Symbols":
        return Symbols(older.numbers | self.numbers)

    def names(self, noun: str = "") -> Names:
        known = list(self.numbers)
        return Names([_PADDING, _UNKNOWN, _EDGE, *known], noun, read_as=lambda _: _UNKNOWN, counted=known)

    def encode(self, values: Iterable[str]) -> list[int]:
        return [self.numbers.get(value, _UNKNOWN) for value in values]


class WordEncoder:
    """The built-in encoder of a sentence, with a vocabulary of train's words."""

    vocabulary: KnownTokens
    takes_features = True

    def __init__(self, options: TokenOptions) -> None:
        self.options, self.vectors = options, WordVectors(options.vectors)

    def fit(self, sentences: Sequence[Sequence[list[str]]]) -> None:
        options = self.options
        words = count_tokens((map(composed, columns[0]) for columns in sentences), options.lowercase)
        vocabulary = self.vectors.fit(words, options.lowercase, options.min_count, options.max_vocab_size)
        tokens, *features = (
            Counter(value for sentence in column for value in sentence) for column in zip(*sentences, strict=True)
        )
        characters: Counter[str] = Counter()
        shapes: Counter[str] = Counter()
        for token, count in tokens.items():
            shapes[_shape(token)] += count
            for character in _spelling(token):
                characters[character] += count
        self._use(vocabulary, [Symbols.fit(one, options.max_vocab_size) for one in (characters, shapes, *features)])

    def extend(self, older: "WordEncoder", sentences: Sequence[Sequence[list[str]]], places: Sequence[int]) -> None:
        """`places` has, for each feature, its place among the older encoder's, or -1."""
        spellings = count_tokens((map(composed, columns[0]) for columns in sentences), lowercase=False)
        words = self.words.after(older.words, spellings, self.options.max_vocab_size)
        self.vectors.follow(older.vectors, self.words, words)
        features = [
            symbols if place < 0 else symbols.after(older.features[place])
            for symbols, place in zip(self.features, places, strict=True)
        ]
        self._use(words, [self.characters.after(older.characters), self.shapes.after(older.shapes), *features])

    def named(self, features: Sequence[str]) -> dict[str, Names]:
        return {
            "tokens": self.words.names(),
            "characters": self.characters.names("characters"),
            "shapes": self.shapes.names(),
            "features": Names(list(features), "features", members=[symbols.names() for symbols in self.features]),
        }

    def facts(self) -> dict[str, Any]:
        return {
            "vocab_size": len(self.words.tokens),
            "num_characters": self.characters.size,
            "feature_sizes": [symbols.size for symbols in (self.shapes, *self.features)],
            **self.vectors.facts(),
        }

    def state_dict(self) -> dict[str, Any]:
        return {
            **self.words.state_dict(),
            "symbols": [list(symbols.numbers) for symbols in (self.characters, self.shapes, *self.features)],
            "vector_width": self.vectors.width,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._use(Vocabulary.from_state(state, self.options.lowercase), list(map(Symbols, state["symbols"])))
        self.vectors.width = state["vector_width"]

    def description(self, features: Sequence[str]) -> dict[str, Any]:
        return {
            "characters": list(self.characters.numbers),
            "shapes": list(self.shapes.numbers),
            "features": {name: list(known.numbers) for name, known in zip(features, self.features, strict=True)},
            **self.words.description(),
        }

    def example(self, random: Random, length: int) -> Rows:
        features = [random.choices([*known.numbers, "?"], k=length) for known in self.features]
        return self.encode([self.words.example(random, length), *features])

    def tokens_of(self, words: Sequence[str]) -> list[str]:
        return list(map(composed, words))

    def encode(self, columns: Sequence[Sequence[str]]) -> Rows:
        tokens, *features = columns
        own = b"".join([self._rows.get(token) or self._row(token) for token in tokens])
        numbers = [symbols.encode(values) for symbols, values in zip(self.features, features, strict=True)]
        return np.column_stack([np.frombuffer(own, np.int32).reshape(-1, _WIDTH + 2), *np.array(numbers, np.int32)])

    def collate(self, sentences: Sequence[Rows]) -> Mapping[str, Tensor]:
        batch = np.zeros((len(sentences), max(1, *map(len, sentences)), sentences[0].shape[1]), np.int64)
        for padded, rows in zip(batch, sentences, strict=True):
            padded[: len(rows)] = rows
        whole = torch.from_numpy(batch)
        return {"tokens": whole[..., 0], "characters": whole[..., 1 : _WIDTH + 1], "features": whole[..., _WIDTH + 1 :]}

    def _use(self, vocabulary: Vocabulary, symbols: Sequence[Symbols]) -> None:
        self.vocabulary = self.words = vocabulary
        self.characters, self.shapes, *self.features = symbols
        self._rows: dict[str, bytes] = {}

    def _row(self, token: str) -> bytes:
        characters = [_EDGE, *self.characters.encode(_spelling(token)), _EDGE]
        characters += [_PADDING] * (_WIDTH - len(characters))
        word = self.words.encode([composed(token)])
        row = np.array([*word, *characters, *self.shapes.encode([_shape(token)])], np.int32).tobytes()
        if self.words.worth_caching([token], len(self._rows)):
            self._rows[token] = row
        return row


def composed(token: str) -> str:
    return unicodedata.normalize("NFKC", token)


def _spelling(token: str) -> str:
    token = composed(token)
    return token if len(token) <= _HEAD + _TAIL else token[:_HEAD] + token[-_TAIL:]


def _shape(token: str) -> str:
    """The Unicode categories of its runs of characters: the same for Smith and Müller, or for 3.5 and 12,75."""
    return "".join([category for category, _ in groupby(map(unicodedata.category, _spelling(token)))][:4])
