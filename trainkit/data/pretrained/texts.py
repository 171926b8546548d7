"""Texts, pairs of texts and the words of a sentence, as a pretrained model takes them."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import torch
from torch import Tensor

from trainkit.data.columns.text.sequences import padded
from trainkit.data.pretrained.subwords import SubwordEncoder
from trainkit.errors import InputError

Texts = tuple[tuple[str, ...], ...]


class PretrainedTextEncoder(SubwordEncoder):
    kind = "texts"
    most_texts = 2

    def describe_tokenizer(self, tokenizer: Any, outline: Any) -> dict[str, Any]:
        if getattr(outline.config, "summary_type", None) == "last":
            problem = f"a {outline.config.model_type} model needs its padding on the left"
            raise InputError(f"{problem}; name another", "model")
        return {"has_segments": "token_type_ids" in tokenizer.model_input_names}

    @property
    def config(self) -> dict[str, Any]:
        """A decoder classifies from its last token, which it finds by the padding."""
        return super().config | {"pad_token_id": self.state["padding"]}

    def split(self, texts: Sequence[str]) -> tuple[Texts, int]:
        """Of a pair the longer is cut first, as transformers does it."""
        whole, room = [self.vocabulary.encoding(text).ids for text in texts], self.room(len(texts))
        kept, order = [0] * len(texts), sorted(range(len(texts)), key=lambda place: len(whole[place]))
        for done, place in enumerate(order):
            kept[place] = min(len(whole[place]), (room - sum(kept)) // (len(texts) - done))
        spelt = self.vocabulary.tokens.__getitem__
        tokens = tuple(tuple(map(spelt, numbers[:most])) for numbers, most in zip(whole, kept, strict=True))
        return tokens, sum(len(numbers) > most for numbers, most in zip(whole, kept, strict=True))

    def collate(self, samples: Sequence[Texts]) -> dict[str, Tensor]:
        number = self.vocabulary.numbers.__getitem__
        framed = [self.vocabulary.framed([list(map(number, text)) for text in texts]) for texts in samples]
        segments = {"token_type_ids": padded([row for _, row in framed])} if self.state["has_segments"] else {}
        return self.inputs_of([row for row, _ in framed]) | segments


class Windowed(NamedTuple):
    windows: list[list[int]]
    places: list[tuple[int, int]]  # of each word's first subword: its window, and where it is in that


class PretrainedWordEncoder(SubwordEncoder):
    kind = "words"
    takes_features = False

    def tokens_of(self, words: Sequence[str]) -> list[str]:
        return [self.vocabulary.tokens[number] for pieces in self._pieces(words) for number in pieces]

    def encode(self, columns: Sequence[Sequence[str]]) -> Windowed:
        """Windows overlap by half, and a word is read in the one whose middle is nearest."""
        pieces, room = self._pieces(columns[0]), self.room(1)
        numbers, stride = [number for word in pieces for number in word], max(room // 2, 1)
        last = max(len(numbers) - room, 0)
        starts = [*range(0, last, stride), last]
        opening, places = len(self.vocabulary.opening), []
        for first in list(accumulate(map(len, pieces), initial=0))[:-1]:
            window = min(bisect_left(starts, first - (room + stride - 1) // 2), len(starts) - 1)
            places.append((window, opening + first - starts[window]))
        return Windowed([self.vocabulary.framed([numbers[start : start + room]])[0] for start in starts], places)

    def collate(self, sentences: Sequence[Windowed]) -> dict[str, Tensor]:
        most = max(len(one.windows) for one in sentences)
        rows = [row for one in sentences for row in one.windows + [[]] * (most - len(one.windows))]
        places = [padded([[place[part] for place in one.places] for one in sentences]) for part in (0, 1)]
        inputs = {name: tensor.unflatten(0, (-1, most)) for name, tensor in self.inputs_of(rows).items()}
        return inputs | {"word_places": torch.stack(places, 2)}

    def _pieces(self, words: Sequence[str]) -> list[list[int]]:
        """The words are encoded as running text, since many tokenizers join a space to the word after it.

        One that the tokenizer drops, such as a zero-width space, stands as an unknown token, and so keeps its tag.
        """
        encoding = self.vocabulary.encoding(" ".join(words))
        ends = [end - 1 for end in accumulate(len(word) + 1 for word in words)]
        pieces: list[list[int]] = [[] for _ in words]
        for number, (_, end) in zip(encoding.ids, encoding.offsets, strict=True):
            pieces[bisect_left(ends, end)].append(number)
        stand_in = self.state["padding" if self.state["unknown"] is None else "unknown"]
        return [word or [stand_in] for word in pieces]
