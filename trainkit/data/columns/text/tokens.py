"""The tokens of many texts as arrays, which the cache can hold. A token is the number of its spelling."""

import math
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from trainkit.data.cache import Writer
from trainkit.data.columns.text.vocabulary import commonest
from trainkit.data.encoder import Texts
from trainkit.data.tokenizer import tokenize

K = TypeVar("K")
V = TypeVar("V", bound=str | bytes)

NUMBER_BYTES = 4
MOST_COUNTED = 1_000_000  # different tokens at once
_MOST_REMEMBERED_BYTES, _ENTRY_BYTES = 2**27, 160
_ROWS_AT_ONCE = 2**13


class Memo(dict[K, V]):
    """A function's results, which are forgotten when they take too much memory. A known one costs a mere look-up."""

    def __init__(self, function: Callable[[K], V]) -> None:
        self.function, self.size = function, 0

    def __missing__(self, key: K) -> V:
        if self.size > _MOST_REMEMBERED_BYTES:
            self.clear()
            self.size = 0
        self[key] = value = self.function(key)
        self.size += _ENTRY_BYTES + len(value) + (len(key) if isinstance(key, str) else 0)
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, (self.function,)


class TokenWriter:
    """Numbers spellings as they come. One that it has forgotten gets another number."""

    def __init__(self, out: Writer) -> None:
        self._out, self._new = out, list[str]()
        self._num_spellings = self._num_tokens = self._num_bytes = 0
        self._by_token = Memo(self._number).__getitem__
        self._by_word = Memo[str, bytes](lambda word: self.of_tokens(tokenize(word))).__getitem__
        out.append("text_borders", np.zeros(1, np.int64))
        out.append("spelling_borders", np.zeros(1, np.int64))

    def of_tokens(self, tokens: Iterable[str]) -> bytes:
        """Their numbers."""
        return b"".join(map(self._by_token, tokens))

    def of_texts(self, texts: Iterable[str]) -> list[bytes]:
        """The numbers of what `tokenize` gives for each. No token holds a space, and most words come again."""
        join, by_word = b"".join, self._by_word
        return [join(map(by_word, text.split())) for text in texts]

    def append(self, texts: Sequence[bytes], num_cut: NDArray[Any]) -> None:
        """The numbers of each text of some rows, row by row, and how many of each row's texts were cut."""
        out, spellings = self._out, [token.encode(errors="surrogatepass") for token in self._new]
        out.append("tokens", tokens := np.frombuffer(b"".join(texts), "<u4"))
        out.append("text_borders", self._num_tokens + _ends(texts) // NUMBER_BYTES)
        out.append("spellings", letters := np.frombuffer(b"".join(spellings), np.uint8))
        out.append("spelling_borders", self._num_bytes + _ends(spellings))
        out.append("num_cut", num_cut.astype(np.uint8))
        self._num_tokens, self._num_bytes = self._num_tokens + len(tokens), self._num_bytes + len(letters)
        self._new.clear()

    def _number(self, token: str) -> bytes:
        self._new.append(token)
        self._num_spellings += 1
        return (self._num_spellings - 1).to_bytes(NUMBER_BYTES, "little")


def _ends(parts: Sequence[bytes]) -> NDArray[np.int64]:
    return np.fromiter(map(len, parts), np.int64, len(parts)).cumsum()


@dataclass(frozen=True)
class _Spellings:
    letters: NDArray[np.uint8]
    borders: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.borders) - 1

    def __call__(self, number: int) -> str:
        start, stop = self.borders[number : number + 2].tolist()
        return str(self.letters.data[start:stop], "utf-8", "surrogatepass")

    def of(self, numbers: NDArray[np.integer[Any]]) -> Iterator[str]:
        letters = self.letters.data
        for start in range(0, len(numbers), _ROWS_AT_ONCE):
            part = numbers[start : start + _ROWS_AT_ONCE]
            spans = zip(self.borders[part].tolist(), self.borders[part + 1].tolist(), strict=True)
            yield from [str(letters[first:end], "utf-8", "surrogatepass") for first, end in spans]


@dataclass(frozen=True, eq=False)
class TokenizedTexts(Sequence[Texts]):
    """Some of the rows that a `TokenWriter` wrote, each of `width` texts."""

    arrays: Mapping[str, NDArray[Any]]
    width: int
    rows: NDArray[np.integer[Any]]
    _spelt: Memo[int, str] = field(repr=False)

    @classmethod
    def of(cls, arrays: Mapping[str, NDArray[Any]], width: int) -> "TokenizedTexts":
        spellings = _Spellings(arrays["spellings"], arrays["spelling_borders"])
        return cls(arrays, width, np.arange(len(arrays["num_cut"])), Memo(spellings))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self.take(index)
        first, tokens, spelt = self.rows[index] * self.width, self.arrays["tokens"], self._spelt.__getitem__
        borders = self.arrays["text_borders"][first : first + self.width + 1].tolist()
        return tuple(tuple(map(spelt, tokens[start:stop].tolist())) for start, stop in pairwise(borders))

    def take(self, indices: Any) -> "TokenizedTexts":
        return replace(self, rows=self.rows[indices])

    @property
    def lengths(self) -> NDArray[np.int64]:
        """(rows, texts)"""
        return np.diff(self.arrays["text_borders"]).reshape(-1, self.width).take(self.rows, 0)

    @property
    def num_cut(self) -> NDArray[np.uint8]:
        return self.arrays["num_cut"].take(self.rows)

    def counts(self, lowercase: bool, most: int = 0) -> Counter[str]:
        """Of each token, or of at least the `most` commonest where there are very many.

        Those are then counted in parts, each of the spellings that hash alike, so every count is exact.
        """
        by_number, most = self._by_number(), max(most, MOST_COUNTED)
        spellings = _Spellings(self.arrays["spellings"], self.arrays["spelling_borders"])

        def spelt(numbers: NDArray[Any]) -> Iterator[str]:
            return map(str.casefold, spellings.of(numbers)) if lowercase else spellings.of(numbers)

        parts: Iterable[NDArray[Any]] = [used := np.flatnonzero(by_number)]
        if (num_parts := math.ceil(len(used) / most)) > 1:
            hashes = (zlib.crc32(token.encode(errors="surrogatepass")) % num_parts for token in spelt(used))
            part_of = np.fromiter(hashes, np.uint16, len(used))
            parts = (used[part_of == part] for part in range(num_parts))
        counts: dict[str, int] = {}
        for numbers in parts:
            for token, count in zip(spelt(numbers), by_number[numbers].tolist(), strict=True):
                counts[token] = counts.get(token, 0) + count
            if len(counts) > most:
                counts = {token: counts[token] for token in islice(commonest(counts, 1), most)}
        return Counter(counts)

    def _by_number(self) -> NDArray[np.int64]:
        borders = self.arrays["text_borders"][:: self.width]
        counts, is_mine = np.zeros(len(self.arrays["spelling_borders"]) - 1, np.int64), np.zeros(len(borders) - 1, bool)
        is_mine[self.rows] = True
        for start in range(0, len(is_mine), _ROWS_AT_ONCE):
            part, mine = borders[start : start + _ROWS_AT_ONCE + 1], is_mine[start : start + _ROWS_AT_ONCE]
            tokens = self.arrays["tokens"][part[0] : part[-1]]
            np.add.at(counts, tokens if mine.all() else tokens[mine.repeat(np.diff(part))], 1)
        return counts
