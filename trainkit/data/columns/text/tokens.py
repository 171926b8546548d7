"""The tokens of many texts as arrays, which the cache can hold. A token is the number of its spelling."""

import hashlib
import math
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice, pairwise
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from trainkit.data.cache import Entry, Writer
from trainkit.data.columns.text.sequences import lengths_of
from trainkit.data.columns.text.vocabulary import commonest
from trainkit.data.encoder import Texts

if TYPE_CHECKING:
    from trainkit.data.columns.text.pieces import Pieces

K = TypeVar("K")
V = TypeVar("V", bound=str | bytes)

MOST_COUNTED = 1_000_000  # different tokens at once
_MOST_REMEMBERED_BYTES, _ENTRY_BYTES = 2**27, 160
_MOST_WAITING_BYTES = 2**26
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
    """Numbers spellings as they come. When it knows too many it forgets them, and they get other numbers."""

    def __init__(self, out: Writer, width: int, max_length: int) -> None:
        self._out, self._width, self._max_length = out, width, max_length
        self._numbers, self._waiting = dict[str, int](), list["Pieces"]()
        self._num_spellings = self._num_tokens = self._num_bytes = self._remembered = 0
        out.append("text_borders", np.zeros(1, np.int64))
        out.append("spelling_borders", np.zeros(1, np.int64))

    def add_rows(self, rows: Iterable[tuple[Texts, int]]) -> None:
        """Each as its texts' tokens, and how many of them were cut."""
        self.flush()
        samples, num_cut = zip(*rows, strict=True)
        texts = list(chain.from_iterable(samples))
        self._add(self._numbered(list(chain.from_iterable(texts))), lengths_of(texts), np.array(num_cut))

    def add_texts(self, texts: Sequence[str]) -> None:
        """Row by row. Each gives the first of what `tokenize` gives, several times as fast. `flush` after the last."""
        from trainkit.data.columns.text.pieces import pieces_of

        self._waiting.append(pieces_of(texts))
        size = sum(part.codes.nbytes + part.ends.nbytes + part.different.nbytes for part in self._waiting)
        if size > _MOST_WAITING_BYTES or sum(len(part.different) for part in self._waiting) > MOST_COUNTED:
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            from trainkit.data.columns.text.pieces import tokens_of

            spellings, parts = tokens_of(self._waiting, self._max_length)
            numbers, self._waiting = self._numbered(spellings).astype(np.uint32), []
            for codes, lengths, are_cut in parts:
                self._add(numbers.take(codes), lengths, are_cut.reshape(-1, self._width).sum(1))

    def _add(self, tokens: NDArray[Any], lengths: NDArray[Any], num_cut: NDArray[Any]) -> None:
        self._out.append("tokens", tokens.astype(np.uint32, copy=False))
        self._out.append("text_borders", self._num_tokens + lengths.cumsum(dtype=np.int64))
        self._out.append("num_cut", num_cut.astype(np.uint8))
        self._num_tokens += len(tokens)

    def _numbered(self, tokens: Sequence[str]) -> NDArray[np.int64]:
        if self._remembered > _MOST_REMEMBERED_BYTES:
            self._numbers, self._remembered = {}, 0
        known, num_known = self._numbers, len(self._numbers)
        places = [known.setdefault(token, len(known)) for token in tokens]
        numbers = np.array(places, np.int64) + (self._num_spellings - num_known)
        new = list(islice(reversed(known), len(known) - num_known))[::-1]
        spellings = [token.encode(errors="surrogatepass") for token in new]
        self._out.append("spellings", letters := np.frombuffer(b"".join(spellings), np.uint8))
        self._out.append("spelling_borders", self._num_bytes + lengths_of(spellings).cumsum())
        self._num_spellings += len(new)
        self._num_bytes += len(letters)
        self._remembered += _ENTRY_BYTES * len(new) + len(letters)
        return numbers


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

    entry: Entry
    width: int
    rows: NDArray[np.integer[Any]]
    _spelt: Memo[int, str] = field(repr=False)

    @classmethod
    def of(cls, entry: Entry, width: int) -> "TokenizedTexts":
        arrays = entry.arrays
        spellings = _Spellings(arrays["spellings"], arrays["spelling_borders"])
        return cls(entry, width, np.arange(len(arrays["num_cut"])), Memo(spellings))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return self.take(index)
        first, tokens, spelt = self.rows[index] * self.width, self.entry.arrays["tokens"], self._spelt.__getitem__
        borders = self.entry.arrays["text_borders"][first : first + self.width + 1].tolist()
        return tuple(tuple(map(spelt, tokens[start:stop].tolist())) for start, stop in pairwise(borders))

    def take(self, indices: Any) -> "TokenizedTexts":
        return replace(self, rows=self.rows[indices])

    @property
    def lengths(self) -> NDArray[np.int64]:
        """(rows, texts)"""
        return np.diff(self.entry.arrays["text_borders"]).reshape(-1, self.width).take(self.rows, 0)

    @property
    def num_cut(self) -> NDArray[np.uint8]:
        return self.entry.arrays["num_cut"].take(self.rows)

    def counts(self, lowercase: bool, most: int) -> Counter[str]:
        """Of the `most` commonest tokens."""
        decided_by = ["counts", hashlib.sha256(self.rows.astype(np.int64).data).hexdigest(), lowercase, most]
        return Counter(self.entry.derived(decided_by, lambda _: self._counted(lowercase, most)).values)

    def _counted(self, lowercase: bool, most: int) -> dict[str, int]:
        """Very many spellings are counted in parts, each of those that hash alike, so every count is exact."""
        by_number = self._by_number()
        spellings = _Spellings(self.entry.arrays["spellings"], self.entry.arrays["spelling_borders"])

        def spelt(numbers: NDArray[Any]) -> Iterator[str]:
            return map(str.casefold, spellings.of(numbers)) if lowercase else spellings.of(numbers)

        parts: Iterable[NDArray[Any]] = [used := np.flatnonzero(by_number)]
        if (num_parts := math.ceil(len(used) / MOST_COUNTED)) > 1:
            hashes = (zlib.crc32(token.encode(errors="surrogatepass")) % num_parts for token in spelt(used))
            part_of = np.fromiter(hashes, np.uint16, len(used))
            parts = (used[part_of == part] for part in range(num_parts))
        counts: dict[str, int] = {}
        for numbers in parts:
            for token, times in zip(spelt(numbers), by_number[numbers].tolist(), strict=True):
                counts[token] = counts.get(token, 0) + times
            if len(counts) > most:
                least = sorted(counts.values())[-most]
                counts = {token: counts[token] for token in commonest(counts, least)[:most]}
        return counts

    def _by_number(self) -> NDArray[np.int64]:
        borders = self.entry.arrays["text_borders"][:: self.width]
        counts, is_mine = (
            np.zeros(len(self.entry.arrays["spelling_borders"]) - 1, np.int64),
            np.zeros(len(borders) - 1, bool),
        )
        is_mine[self.rows] = True
        for start in range(0, len(is_mine), _ROWS_AT_ONCE):
            part, mine = borders[start : start + _ROWS_AT_ONCE + 1], is_mine[start : start + _ROWS_AT_ONCE]
            tokens = self.entry.arrays["tokens"][part[0] : part[-1]]
            np.add.at(counts, tokens if mine.all() else tokens[mine.repeat(np.diff(part))], 1)
        return counts
