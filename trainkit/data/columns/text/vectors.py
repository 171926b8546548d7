"""Word vectors in GloVe's text format, from which a model's embedding starts."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from itertools import chain, takewhile
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from numpy.typing import NDArray

from trainkit.data.columns.text.vocabulary import Vocabulary, commonest
from trainkit.data.readers.text import EncodingError, read_lines
from trainkit.errors import InputError, counted, listed, shown
from trainkit.notes import note
from trainkit.signature import about

Vectors = Annotated[Path | None, about("word vectors in GloVe's text format, to start the embedding from")]

_KEY = "data.vectors"
_FORMAT = "each line needs a word and then its numbers, with spaces between"
_COUNT_LINE = re.compile(r"([0-9]{1,12}) +([0-9]{1,12})")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|\.\d+)(e[-+]?\d+)?|[-+]?(nan|inf)", re.IGNORECASE)
_PROGRESS_LINES = 500_000


class WordVectors:
    """A task's `vectors` option. Only their width is state, since a checkpoint has the rest in its weights."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.width: int | None = None
        self._rows = torch.empty(0, 0)

    def fit(self, counts: Mapping[str, int], lowercase: bool, min_count: int, max_size: int) -> Vocabulary:
        """The vocabulary for these counts from `count_tokens`. A token that has a vector is never too rare."""
        if self.path is None:
            return Vocabulary.of(commonest(counts, min_count)[:max_size], lowercase)
        found = read_vectors(self.path, counts, lowercase)
        if not found:
            examples = listed(map(shown, commonest(counts, 1)[:3]))
            raise InputError(f"{self.path} has none of train's tokens, such as {examples}; name another file", _KEY)
        kept = [token for token in commonest(counts, 1) if token in found or counts[token] >= min_count][:max_size]
        vocabulary, self.width = Vocabulary.of(kept, lowercase), len(next(iter(found.values())))
        absent = np.full(self.width, np.nan, np.float32)
        self._rows = torch.from_numpy(np.stack([found.get(token, absent) for token in vocabulary.tokens]))
        covered = [counts[token] for token in kept if token in found]
        note(
            f"{self.path}: vectors of {counted(self.width, 'number')} for {len(covered):,} of the vocabulary's"
            f" {counted(len(kept), 'token')}, which make up {sum(covered) / sum(counts.values()):.0%} of train's text"
        )
        return vocabulary

    def follow(self, older: "WordVectors", fitted: Vocabulary, extended: Vocabulary) -> None:
        """For the `extended` vocabulary. Without a file, the old width stays, so that the old embedding fits."""
        if self.path is None:
            self.width = older.width
        else:  # the row of a reserved token is NaN
            self._rows = self._rows[fitted.encode(extended.tokens)]

    def facts(self) -> dict[str, Any]:
        """`vectors` has a row for each token, of NaN where the file has none."""
        return {"embedding_dim": self.width, "vectors": lambda: self._rows} if self.width else {}


def read_vectors(path: Path, tokens: Collection[str], lowercase: bool) -> dict[str, NDArray[np.float32]]:
    """The vector of each token that has one: under its own spelling, or else the first that differs in case."""
    spellings: dict[str, list[str]] = {}
    for token in tokens:
        spellings.setdefault(token if lowercase else token.casefold(), []).append(token)
    found: dict[str, NDArray[np.float32]] = {}
    exact: set[str] = set()
    for line, word, numbers in _entries(path):
        word = unicodedata.normalize("NFKC", word)
        for token in spellings.get(word.casefold(), ()):
            if token not in found or (token == word and token not in exact):
                found[token] = _vector(numbers, f"{path}:{line}")
                exact.update({token} & {word})
    return found


def _entries(path: Path) -> Iterator[tuple[int, str, str]]:
    """Each line's number, its word, and the text of its numbers, which are counted but not yet parsed."""
    lines = _filled_lines(path)
    if not (first := next(lines, None)):
        raise InputError(f"{path} is empty; {_FORMAT}", _KEY)
    if declared := _COUNT_LINE.fullmatch(first[1]):
        width = int(declared[2])
    else:
        width, lines = len(list(takewhile(_NUMBER.fullmatch, _fields(first[1])[:0:-1]))), chain([first], lines)
    if not width:
        raise InputError(f"{path}:{first[0]}: {shown(first[1])} is no word vector; {_FORMAT}", _KEY)
    count = 0
    for count, (line, text) in enumerate(lines, 1):
        word, _, numbers = text.partition(" ")
        if numbers.count(" ") != width - 1 or "  " in text:
            word, numbers = _split_from_the_end(text, width, f"{path}:{line}")
        yield line, word, numbers
        if count % _PROGRESS_LINES == 0:
            note(f"{path}: read {count:,} vectors so far")
    if declared and count != int(declared[1]):
        problem = f"announces {counted(int(declared[1]), 'vector')}, and the file has {count:,}"
        raise InputError(f"{path}:{first[0]}: {problem}; if it was cut on purpose, remove this line", _KEY)


def _filled_lines(path: Path) -> Iterator[tuple[int, str]]:
    try:
        yield from ((line, text.replace("\t", " ").rstrip(" ")) for line, text in read_lines(path) if text.strip())
    except EncodingError as error:  # its own fix, data.encoding, is for the data alone
        fix = "convert the vectors to it, also from .bin"
        raise InputError(key=_KEY, place=error.place, problem="not UTF-8 text", fix=fix) from None
    except InputError as error:
        raise error.with_key(_KEY) from None


def _fields(text: str) -> list[str]:
    """Only ASCII spaces separate them: the other kinds occur in words, and as words."""
    first, *others = text.split(" ")
    return [first, *filter(None, others)]


def _split_from_the_end(text: str, width: int, where: str) -> tuple[str, str]:
    """A word may have spaces, as `New York` and `10 000` do. One that ends in a fraction is a number too many."""
    fields = _fields(text)
    words = fields[:-width]
    if not words or (len(words) > 1 and "." in words[-1] and _NUMBER.fullmatch(words[-1])):
        problem = f"{counted(len(fields) - 1, 'value')} after {shown(fields[0])}, where the first line says {width}"
        raise InputError(f"{where}: {problem}; correct the line or remove it", _KEY)
    return " ".join(words).strip(" "), " ".join(fields[-width:])


def _vector(numbers: str, where: str) -> NDArray[np.float32]:
    values = numbers.split(" ")
    try:
        with np.errstate(over="ignore"):
            vector = np.array(values, np.float32)
    except ValueError as error:
        raise InputError(f"{where}: {error}; {_FORMAT}, written like -0.25", _KEY) from None
    if not np.isfinite(vector).all():
        value = values[np.isfinite(vector).argmin()]
        raise InputError(f"{where}: {shown(value)} is no finite number; correct the line or remove it", _KEY)
    return vector
