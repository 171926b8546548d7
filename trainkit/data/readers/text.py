"""From a file to its lines."""

import codecs
import gzip
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

from trainkit.errors import InputError, unreadable

Line = tuple[int, str]
"""Its number, from 1, and its text."""
MAX_LINE_LENGTH = 2**24
_TOP_LINES = 1000
_BLOCK_LENGTH = 5_000_000

# Python decodes ahead of the line being read, so a bad byte is marked, and reported when its line comes.
_UNDECODED = "\udcff"
codecs.register_error("trainkit.mark", lambda error: (_UNDECODED, error.end))


class EncodingError(InputError):
    """A file is not text in the encoding that it was read with."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns a failure to read into a short message."""
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        raise unreadable(path, error) from None


def suffix_of(path: Path) -> str:
    """In lower case, and from before any `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_lines(path: Path, encoding: str = "utf-8") -> Iterator[Line]:
    """Each line with its number, and without its line end or a byte-order mark. Unpacks `.gz`."""
    with _opened(path, encoding) as file:
        for number, line in enumerate(iter(partial(file.readline, MAX_LINE_LENGTH + 1), ""), 1):
            # NULs all through the first line are UTF-16, which is valid UTF-8 too.
            if _UNDECODED in line or (number == 1 and line.count("\0") > len(line) / 3):
                raise _not_text(path, number, encoding)
            line = line.removesuffix("\n")
            if len(line) > MAX_LINE_LENGTH:
                raise InputError(
                    f"{path}:{number}: a line may have at most {MAX_LINE_LENGTH:,} characters;"
                    " put each record on a line of its own"
                )
            yield number, line.removeprefix("\ufeff")  # files that were joined have one in the middle


def read_top(path: Path, encoding: str) -> tuple[list[Line], Iterator[Line]]:
    """Enough lines to tell a format by, and the rest."""
    rest = read_lines(path, encoding)
    return list(islice(rest, _TOP_LINES)), rest


def first_filled(lines: Iterable[Line]) -> str:
    """The first that is not blank, stripped."""
    return next((line.strip() for _, line in lines if line.strip()), "")


def read_blocks(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    """The whole text in parts, with `\\n` for every line end, however long its lines are. Unpacks `.gz`."""
    with _opened(path, encoding) as file:
        line = 1
        for number, block in enumerate(iter(partial(file.read, _BLOCK_LENGTH), "")):
            if _UNDECODED in block or (not number and block.count("\0") > len(block) / 10):
                raise _not_text(path, line + block.count("\n", 0, max(block.find(_UNDECODED), 0)), encoding)
            line += block.count("\n")
            yield block if number else block.removeprefix("\ufeff")


@contextmanager
def _opened(path: Path, encoding: str) -> Iterator[IO[str]]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with reading(path), opener(path, "rt", encoding=encoding, errors="trainkit.mark") as file:
        try:
            yield file
        except UnicodeError:  # UTF-16 or UTF-32 without a byte-order mark
            raise _not_text(path, 1, encoding) from None


def _not_text(path: Path, line: int, encoding: str) -> EncodingError:
    fix = "set data.encoding to the file's own, such as cp1252, latin-1 or utf-16"
    return EncodingError(key="data.encoding", place=f"{path}:{line}", problem=f"not {encoding} text", fix=fix)
