"""What a classifier sees of a token: its number in the vocabulary, and the pieces of its spelling."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, compress, pairwise
from operator import not_
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import regex
import torch
from torch import Tensor

from trainkit.data.cache import Writer
from trainkit.data.columns.text.sequences import lengths_of, padded
from trainkit.data.columns.text.subwords import MOST_SUBWORDS, hashed_subwords
from trainkit.data.columns.text.tokens import MOST_COUNTED, TokenizedTexts, TokenWriter
from trainkit.data.columns.text.vectors import WordVectors
from trainkit.data.columns.text.vocabulary import Vocabulary, count_tokens
from trainkit.data.encoder import EncodesTexts, KnownTokens, Texts
from trainkit.data.tokenizer import tokenize
from trainkit.engine.storage.axes import Names

LEAST_IN_BULK = 2**19  # characters; fewer are tokenized in less time than it takes to import Arrow
_MOST_BUCKETS = 2**15


@dataclass(frozen=True)
class TokenOptions:
    max_length: int
    lowercase: bool
    min_count: int
    max_vocab_size: int
    vectors: Path | None


class TextEncoder:
    """The built-in encoder of one text, with a vocabulary of train's words."""

    vocabulary: KnownTokens
    is_at_model_limit = False

    def __init__(self, options: TokenOptions) -> None:
        self.options, self.max_length, self.vectors = options, options.max_length, WordVectors(options.vectors)
        self._use(Vocabulary((), options.lowercase), 0)

    @property
    def tokenizing(self) -> Any:
        return [regex.__version__, self.max_length]

    def split(self, texts: Sequence[str]) -> tuple[Texts, int]:
        whole, most = list(map(tokenize, texts)), self.max_length
        kept = tuple(tuple(tokens[:most]) for tokens in whole)
        return kept, sum(len(tokens) > most for tokens in whole)

    def fit(self, samples: Sequence[Texts]) -> None:
        options = self.options
        counts = self._counts(samples, options.lowercase, MOST_COUNTED if options.vectors else _MOST_BUCKETS // 4)
        vocabulary = self.vectors.fit(counts, options.lowercase, options.min_count, options.max_vocab_size)
        self._use(vocabulary, min(4 * len(counts) + 64, _MOST_BUCKETS))

    def follow(self, older: object, samples: Sequence[Texts]) -> None:
        if isinstance(older, TextEncoder):
            fitted, spellings = self.inputs.vocabulary, self._counts(samples, False, MOST_COUNTED)
            extended = fitted.after(older.inputs.vocabulary, spellings, self.options.max_vocab_size)
            self.vectors.follow(older.vectors, fitted, extended)
            self._use(extended, older.inputs.num_subwords)

    def names(self) -> dict[str, Names]:
        return {"tokens": self.inputs.vocabulary.names()}

    def facts(self) -> dict[str, Any]:
        sizes = {"vocab_size": len(self.inputs.vocabulary.tokens), "num_subwords": self.inputs.num_subwords}
        return sizes | {"stand_ins": self.inputs.vocabulary.stand_ins} | self.vectors.facts()

    def collate(self, samples: Sequence[Texts]) -> dict[str, Tensor]:
        tokens, subwords = self.inputs.collate([text for (text,) in samples])
        return {"tokens": tokens, "subwords": subwords}

    def description(self) -> dict[str, Any]:
        sizes = {"max_length": self.max_length, "num_subwords": self.inputs.num_subwords}
        return sizes | self.inputs.vocabulary.description()

    def example(self, random: Random, length: int, num_texts: int) -> Texts:
        words = self.inputs.vocabulary.example(random, length)
        texts = [words, random.sample(words, random.randint(0, length))]
        return self.split([" ".join(text) for text in texts[:num_texts]])[0]

    def state_dict(self) -> dict[str, Any]:
        return {
            **self.inputs.vocabulary.state_dict(),
            "num_subwords": self.inputs.num_subwords,
            "vector_width": self.vectors.width,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._use(Vocabulary.from_state(state, self.options.lowercase), state["num_subwords"])
        self.vectors.width = state["vector_width"]

    def _counts(self, samples: Sequence[Texts], lowercase: bool, least: int) -> Counter[str]:
        """Of the commonest tokens, if not of all: enough for the vocabulary, and at `least` so many."""
        if isinstance(samples, TokenizedTexts):
            return samples.counts(lowercase, max(self.options.max_vocab_size, least))
        return count_tokens(chain.from_iterable(samples), lowercase)

    def _use(self, vocabulary: Vocabulary, num_subwords: int) -> None:
        self.vocabulary, self.inputs = vocabulary, TextInputs(vocabulary, num_subwords)


class PairEncoder(TextEncoder):
    def collate(self, samples: Sequence[Texts]) -> dict[str, Tensor]:
        flat = [text for pair in samples for text in pair]
        tokens, subwords = (part.unflatten(0, (-1, 2)) for part in self.inputs.collate(flat))
        # By spelling, since two unknown names have the same number in the vocabulary.
        numbers: dict[str, int] = {}
        words = padded([[numbers.setdefault(token.casefold(), len(numbers) + 1) for token in text] for text in flat])
        first, second = words[::2, :, None], words[1::2, None, :]
        return {"tokens": tokens, "subwords": subwords, "matches": torch.eq(first, second) & (first != 0)}


def write_tokens(out: Writer, encoder: EncodesTexts, width: int, batches: Iterable[Sequence[Sequence[str]]]) -> None:
    """What `encoder.split` gives for each row of these batches of `width` columns. For the built-in one, in bulk."""
    writer, size = TokenWriter(out, width, encoder.max_length), 0
    for columns in batches:
        rows = zip(*columns, strict=True)
        size += sum(map(len, chain.from_iterable(columns))) if size < LEAST_IN_BULK else 0
        if isinstance(encoder, TextEncoder) and size >= LEAST_IN_BULK:
            writer.add_texts(list(chain.from_iterable(rows)))
        else:
            writer.add_rows(map(encoder.split, rows))
    writer.flush()


def split_in_bulk(encoder: TextEncoder, columns: Sequence[Sequence[str]]) -> tuple[list[Texts], int]:
    """What `encoder.split` gives for each row of these columns, and how many texts were cut in all."""
    from trainkit.data.columns.text.pieces import pieces_of, tokens_of

    spellings, parts = tokens_of(list(map(pieces_of, columns)), encoder.max_length)
    by_code, texts, num_cut = np.array(spellings, object), [], 0
    for codes, lengths, are_cut in parts:
        flat = tuple(by_code.take(codes).tolist())
        texts.append([flat[start:stop] for start, stop in pairwise([0, *lengths.cumsum().tolist()])])
        num_cut += int(are_cut.sum())
    return list(zip(*texts, strict=True)), num_cut


class TextInputs:
    """Subwords are hashed to the numbers from 1 to `num_subwords - 1`, so an unknown token has them too."""

    def __init__(self, vocabulary: Vocabulary, num_subwords: int) -> None:
        self.vocabulary, self.num_subwords = vocabulary, num_subwords
        self._rows: dict[str, bytes] = {}

    def collate(self, texts: Sequence[Sequence[str]]) -> tuple[Tensor, Tensor]:
        """Tokens (batch, time) and subwords (batch, time, 24), padded with 0. Time is 1 at the least."""
        tokens = list(chain.from_iterable(texts))
        rows: list[Any] = list(map(self._rows.get, tokens))
        if not all(rows):
            new = self._new_rows(list(dict.fromkeys(compress(tokens, map(not_, rows)))))
            rows = list(map(new.get, tokens, rows))
        lengths = lengths_of(texts)
        present = np.arange(max(lengths.max(), 1)) < lengths[:, None]
        found = np.frombuffer(b"".join(rows), np.int32).reshape(-1, 1 + MOST_SUBWORDS)
        words, pieces = np.zeros(present.shape, np.int64), np.zeros((*present.shape, MOST_SUBWORDS), np.int64)
        words[present], pieces[present] = found[:, 0], found[:, 1:]
        return torch.from_numpy(words), torch.from_numpy(pieces)

    def _new_rows(self, tokens: list[str]) -> dict[str, bytes]:
        numbers = np.empty((len(tokens), 1 + MOST_SUBWORDS), np.int32)
        numbers[:, 0] = self.vocabulary.encode(tokens)
        numbers[:, 1:] = hashed_subwords(tokens, self.vocabulary.lowercase, self.num_subwords)
        rows = dict(zip(tokens, numbers.view(f"V{numbers[0].nbytes}").ravel().tolist(), strict=True))
        self._rows.update((token, rows[token]) for token in self.vocabulary.worth_caching(tokens, len(self._rows)))
        return rows
