"""From a file to its lines."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

from trainkit.data.readers import limits
from trainkit.errors import InputError, unreadable

Line = tuple[int, str]
"""Its number, from 1, and its text."""
_TOP_LINES = 1000
_MOST_IN_TOP = 2**26
_BLOCK_LENGTH = 5_000_000

# Python decodes ahead of what is being read, so a bad byte is marked, and its line is counted from the mark.
_UNDECODED = "\udcff"
codecs.register_error("trainkit.mark", lambda error: (_UNDECODED, error.end))


class EncodingError(InputError):
    """A file is not text in the encoding that it was read with."""


class TextFile:
    """Read once from its start, so that a pipe works too, by single lines or by many. `line` is the next one's number.

    Every line ends in `\\n`, and none starts with a byte-order mark.
    """

    def __init__(self, path: Path, encoding: str) -> None:
        self.path, self.line = path, 1
        blocks = _decoded(path, encoding)
        opening = next(blocks, "")
        first_line = opening.partition("\n")[0]
        if first_line.count("\0") > (len(first_line) + 1) / 3:  # UTF-16, which is valid UTF-8 too
            raise _not_text(path, 1, encoding)
        self.holds_array = bool(re.match(r'\ufeff?\s*\[\s*(\{\s*["}]|\]\s*$)', opening))  # of JSON objects
        self.blocks = chain([opening], blocks)  # cut anywhere, for what has no lines
        self._whole_lines = self._cut_at_line_ends()
        self._text, self._start = "", 0

    @cached_property
    def top(self) -> list[Line]:
        """Enough lines to tell a format by. They are still to be read."""
        while self._text.count("\n") < _TOP_LINES and len(self._text) < _MOST_IN_TOP and self._load():
            pass
        return list(enumerate(self._text.split("\n", _TOP_LINES)[:-1], 1))

    def peek(self, length: int) -> str:
        """Whole lines of at least this length, or all that are left."""
        while len(self._text) - self._start < length and self._load():
            pass
        return self._text[self._start :]

    def skip(self, length: int, num_lines: int) -> None:
        """Past lines that were peeked at."""
        self._start, self.line = self._start + length, self.line + num_lines

    def lines(self) -> Iterator[Line]:
        """Each with its number, and without its line end."""
        while self._start < len(self._text) or self._load():
            start, end = self._start, self._text.index("\n", self._start)
            self._start, self.line = end + 1, self.line + 1
            yield self.line - 1, self._text[start:end]

    def _load(self) -> bool:
        if more := next(self._whole_lines, ""):
            self._text, self._start = self._text[self._start :] + more, 0
        return bool(more)

    def _cut_at_line_ends(self) -> Iterator[str]:
        rest = ""
        for block in self.blocks:
            text = rest + block
            end = text.rfind("\n") + 1
            if (text.index("\n") if end else len(text)) > limits.MAX_LINE_LENGTH:
                raise InputError(
                    place=f"{self.path}:{self.line + self._text.count(chr(10), self._start)}",
                    problem=f"a line may have at most {limits.MAX_LINE_LENGTH:,} characters",
                    fix="put each record on a line of its own",
                )
            rest = text[end:]
            if end:
                yield text[:end].removeprefix("\ufeff").replace("\n\ufeff", "\n")  # joined files have several
        if rest:
            yield rest.removeprefix("\ufeff") + "\n"


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns a failure to read into a short message."""
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        raise unreadable(path, error) from None


def suffix_of(path: Path) -> str:
    """In lower case, and from before any `.gz` or `.zst`."""
    return (Path(path.stem) if _is_compressed(path) else path).suffix.lower()


def read_lines(path: Path, encoding: str = "utf-8") -> Iterator[Line]:
    yield from TextFile(path, encoding).lines()


def first_filled(lines: Iterable[Line]) -> str:
    """The first that is not blank, stripped."""
    return next((line.strip() for _, line in lines if line.strip()), "")


def read_blocks(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    """The whole text in parts, with `\\n` for every line end, however long its lines are."""
    for number, block in enumerate(_decoded(path, encoding)):
        if not number and block.count("\0") > len(block) / 10:
            raise _not_text(path, 1, encoding)
        yield block if number else block.removeprefix("\ufeff")


def _decoded(path: Path, encoding: str) -> Iterator[str]:
    line, size = 1, 0
    with (
        reading(path),
        path.open("rb") as raw,
        io.TextIOWrapper(_unpacked(path, raw), encoding, "trainkit.mark") as file,
    ):
        try:
            for block in iter(partial(file.read, _BLOCK_LENGTH), ""):
                if _UNDECODED in block:
                    raise _not_text(path, line + block.count("\n", 0, block.index(_UNDECODED)), encoding)
                line, size = line + block.count("\n"), size + len(block)
                limits.COMPRESSED.check(path, size)
                yield block
        except UnicodeError:  # UTF-16 or UTF-32 without a byte-order mark
            raise _not_text(path, 1, encoding) from None


def _is_compressed(path: Path) -> bool:
    return path.suffix.lower() in (".gz", ".zst")


def _unpacked(path: Path, raw: Any) -> Any:
    if path.suffix.lower() == ".zst":
        import pyarrow

        return pyarrow.CompressedInputStream(raw, "zstd")
    return gzip.open(raw) if _is_compressed(path) else raw


def _not_text(path: Path, line: int, encoding: str) -> EncodingError:
    fix = "set data.encoding to the file's own, such as cp1252, latin-1 or utf-16"
    return EncodingError(key="data.encoding", place=f"{path}:{line}", problem=f"not {encoding} text", fix=fix)
