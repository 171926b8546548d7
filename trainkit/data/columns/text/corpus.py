"""A text of any size, as an array that the cache can hold: a byte a character, unless there are over 256 kinds."""

import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from trainkit.data.cache import Entry, Writer, cached
from trainkit.data.progress import progress
from trainkit.data.readers.shards import LINES_IN_SHARD, DataPath, numbered_shards, where
from trainkit.data.readers.text import read_blocks
from trainkit.errors import InputError

_BLOCK = 2**18  # characters
_CODEC = "utf-32-le", "surrogatepass"


@dataclass(frozen=True)
class Passage:
    """A part of a corpus. A slice of it is a string."""

    entry: Entry
    start: int
    stop: int
    path: DataPath
    first_lines: list[int]  # of each shard, in the whole text
    lines_before: int = 0  # where the entry holds only some lines of the text

    def __len__(self) -> int:
        return self.stop - self.start

    def __getitem__(self, span: slice) -> str:
        return self._points.take(self.codes[span]).tobytes().decode(*_CODEC)

    @property
    def codes(self) -> NDArray[np.integer[Any]]:
        """The place of each character in `characters`."""
        return self.entry.arrays["codes"][self.start : self.stop]

    @cached_property
    def characters(self) -> str:
        """Those that the corpus has had by the end of this part, each once."""
        return self._points[: np.searchsorted(self.entry.values["first_places"], self.stop)].tobytes().decode(*_CODEC)

    @cached_property
    def _points(self) -> NDArray[np.uint32]:
        return np.array(self.entry.values["points"], "<u4")

    def part(self, start: int, stop: int) -> "Passage":
        return replace(self, start=self.start + start, stop=self.start + stop)

    def blocks(self) -> Iterator[tuple[int, str]]:
        """Each after its place."""
        return ((start, self[start : start + _BLOCK]) for start in range(0, len(self), _BLOCK))

    def line_borders(self) -> NDArray[np.int64]:
        """Where each line starts, and where the last one ends."""
        ends = self.entry.arrays["line_ends"]
        inner = ends[np.searchsorted(ends, self.start, "right") : np.searchsorted(ends, self.stop)]
        borders = np.concatenate([[self.start], inner, [self.stop]])
        borders -= self.start
        return borders

    def lines(self) -> Iterator[list[str]]:
        """Some at a time, each with its line end. Of a very long line only its start."""
        borders, first = self.line_borders(), 0
        while first < len(borders) - 1:
            start = int(borders[first])
            last = max(int(np.searchsorted(borders, start + _BLOCK, "right")) - 1, first + 1)
            text = self[start : start + _BLOCK]
            yield [text[begin:end] for begin, end in pairwise((borders[first : last + 1] - start).tolist())]
            first = last

    def only_lines(self, indices: NDArray[np.integer[Any]]) -> "Passage":
        """A corpus of its own, of these lines, which ascend."""

        def build(out: Writer) -> dict[str, Any]:
            writer = _CorpusWriter(out)
            for start, stop in spans:
                writer.extend(block for _, block in self.part(start, stop).blocks())
            return writer.finish()

        borders, breaks = self.line_borders(), np.diff(indices) > 1
        firsts, lasts = indices[np.append(True, breaks)], indices[np.append(breaks, True)]
        spans = np.stack([borders[firsts], borders[lasts + 1]], 1).tolist()
        entry = self.entry.derived(["lines", self.start, spans], build)
        return Passage(entry, 0, len(entry.arrays["codes"]), self.path, self.first_lines, int(indices[0]))

    def line_of(self, place: int) -> int:
        """In the whole text."""
        return self.lines_before + 1 + int(np.searchsorted(self.entry.arrays["line_ends"], self.start + place, "right"))

    def in_shards(self, lines: Any) -> Any:
        """From a line of the whole text, or an array of them."""
        index = np.searchsorted(self.first_lines, lines, "right") - 1
        return index * LINES_IN_SHARD + lines - np.take(self.first_lines, index) + 1

    def where(self, line: int) -> str:
        return where(self.path, self.in_shards(line))


@runtime_checkable
class EncodesCorpus(Protocol):
    """An encoder of language that never needs a long text as one string. Its `fit` gets each character once."""

    def corpus(self, passage: Passage) -> Any:
        """What `stream` gives for its text. A slice of the result is an array."""


def read_corpus(path: DataPath, encoding: str) -> Passage:
    """The shards as one text, in which each starts a line."""

    def build(out: Writer) -> dict[str, Any]:
        writer, first_lines, last = _CorpusWriter(out), [], "\n"
        with progress(f"reading {path}", "characters") as advance:
            for _, shard in numbered_shards(path):
                if last != "\n":
                    writer.extend(last := "\n")
                first_lines.append(writer.num_lines + 1)
                for block in filter(None, read_blocks(shard, encoding)):
                    writer.extend(block[start : start + _BLOCK] for start in range(0, len(block), _BLOCK))
                    last = block[-1]
                    advance(len(block))
        if not writer.size:
            raise InputError(f"{path} is empty")
        return writer.finish() | {"first_lines": first_lines}

    entry = cached(path, ["corpus", encoding], build)
    return Passage(entry, 0, len(entry.arrays["codes"]), path, entry.values["first_lines"])


class _CorpusWriter:
    """Numbers characters in the order of their first places."""

    def __init__(self, out: Writer) -> None:
        self._out, self._type = out, np.dtype(np.uint8)
        self._numbers = np.zeros(sys.maxunicode + 1, np.uint32)  # from 1, by code point
        self._points: list[int] = []
        self._first_places: list[int] = []
        self.size = self.num_lines = 0
        out.append("codes", np.empty(0, self._type))

    def extend(self, blocks: Iterable[str]) -> None:
        for block in blocks:
            points = np.frombuffer(block.encode(*_CODEC), "<u4")
            if not (numbers := self._numbers.take(points)).all():
                self._add(points, np.flatnonzero(numbers == 0))
                numbers = self._numbers.take(points)
            self._out.append("codes", (numbers - 1).astype(self._type))
            self._out.append("line_ends", ends := np.flatnonzero(points == ord("\n")) + (self.size + 1))
            self.size, self.num_lines = self.size + len(block), self.num_lines + len(ends)

    def finish(self) -> dict[str, Any]:
        return {"points": self._points, "first_places": self._first_places}

    def _add(self, points: NDArray[np.uint32], unknown: NDArray[np.intp]) -> None:
        firsts = np.sort(unknown[np.unique(points[unknown], return_index=True)[1]])
        self._numbers[points[firsts]] = len(self._points) + 1 + np.arange(len(firsts))
        self._points += points[firsts].tolist()
        self._first_places += (self.size + firsts).tolist()
        if (wider := np.min_scalar_type(len(self._points) - 1)) != self._type:
            self._type, narrow = wider, self._out.take("codes")
            for start in range(0, len(narrow), _BLOCK):
                self._out.append("codes", narrow[start : start + _BLOCK].astype(wider))
