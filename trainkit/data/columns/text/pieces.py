"""Cuts many texts at once where no token can go on: at ASCII spaces, and around ASCII punctuation.

A piece of ASCII is then one token, and `tokenize` decides on the others.
"""

from collections.abc import Iterator, Sequence
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from trainkit.data.columns.text.sequences import lengths_of
from trainkit.data.readers.tables.arrow.buffers import to_numpy
from trainkit.data.tokenizer import tokenize

_SPACE, _LETTER, _BEYOND_ASCII, _MARK = 0, 1, 3, 4


def _kind(character: str) -> int:
    if not character.isascii():
        return _BEYOND_ASCII
    return _LETTER if character.isalnum() or character == "_" else _MARK if "!" <= character <= "~" else _SPACE


def _starts_piece(before: int, kind: int) -> bool:
    """What follows a mark may be its accent."""
    return kind != _SPACE and (before == _SPACE or kind == _MARK or (before, kind) == (_MARK, _LETTER))


_KINDS = bytes(_kind(chr(byte)) for byte in range(256))
_STARTS = bytes(_starts_piece(*divmod(pair, 8)) for pair in range(256))
_SPACES = bytes(byte for byte in range(256) if _KINDS[byte] == _SPACE)
_BEFORE_SPACES = bytes(range(_SPACE, 256, 8))


class Pieces(NamedTuple):
    different: pa.Array
    codes: NDArray[np.int32]  # of each piece, among those
    ends: NDArray[np.intp]  # of each text, among the pieces


class Tokens(NamedTuple):
    codes: NDArray[Any]  # of those that are kept, text after text
    lengths: NDArray[Any]
    are_cut: NDArray[np.bool_]


def pieces_of(texts: Sequence[str]) -> Pieces:
    """Lone surrogates are allowed."""
    encoded = [text.encode(errors="surrogatepass") for text in texts]
    data = b" ".join([b"", *encoded])
    kinds = np.frombuffer(data.translate(_KINDS), np.uint8)
    pairs = (kinds[:-1] * np.uint8(8) + kinds[1:]).tobytes()
    starts = np.flatnonzero(np.frombuffer(pairs.translate(_STARTS), bool))
    ends = np.searchsorted(starts, lengths_of(encoded).cumsum() + np.arange(len(texts)))

    letters = data.translate(None, _SPACES)
    borders = np.flatnonzero(np.frombuffer(pairs.translate(_STARTS, _BEFORE_SPACES) + b"\1", bool))
    buffers = [None, pa.py_buffer(borders), pa.py_buffer(letters)]
    return Pieces(*_coded(pa.Array.from_buffers(pa.large_binary(), len(starts), buffers)), ends)


def tokens_of(parts: Sequence[Pieces], max_length: int) -> tuple[list[str], Iterator[Tokens]]:
    """Spellings, and by their codes the first of what `tokenize` gives for each text of each part.

    Python sees a piece once, however many parts have it.
    """
    joined, places = _coded(pa.concat_arrays([part.different for part in parts]))
    different = _decoded(joined)
    is_ascii = np.fromiter(map(str.isascii, different), bool, len(different))
    others = list(map(tokenize, compress(different, (~is_ascii).tolist())))
    # The tokens of the other pieces follow those of ASCII.
    firsts, sizes = is_ascii.cumsum() - 1, np.ones(len(different), np.int64)
    sizes[~is_ascii] = other_sizes = lengths_of(others)
    firsts[~is_ascii] = is_ascii.sum() + other_sizes.cumsum() - other_sizes

    def tokens(part: Pieces, own: NDArray[np.int32]) -> Tokens:
        codes, ends = firsts[own].take(part.codes), part.ends
        if (sizes[own] != 1).any():
            own_sizes = sizes[own].take(part.codes)
            codes, ends = _runs(codes, own_sizes), np.append(0, own_sizes.cumsum())[ends]
        lengths = np.diff(ends, prepend=0)
        if (are_cut := lengths > max_length).any():
            codes = codes[_runs(ends - lengths, np.minimum(lengths, max_length))]
        return Tokens(codes, np.minimum(lengths, max_length), are_cut)

    by_part = np.split(places, lengths_of([part.different for part in parts]).cumsum()[:-1])
    return [*compress(different, is_ascii.tolist()), *chain.from_iterable(others)], map(tokens, parts, by_part)


def _coded(pieces: pa.Array) -> tuple[pa.Array, NDArray[np.int32]]:
    encoded = pieces.dictionary_encode()
    return encoded.dictionary, to_numpy(encoded.indices, np.int32)


def _decoded(pieces: pa.Array) -> list[str]:
    _, borders, letters = pieces.buffers()
    ends = np.frombuffer(borders, np.int64, len(pieces) + 1)[1:]
    spaced = np.insert(np.frombuffer(letters, np.uint8), ends, ord(" "))
    return spaced.tobytes().decode(errors="surrogatepass").split(" ")[: len(pieces)]


def _runs(starts: NDArray[Any], lengths: NDArray[Any]) -> NDArray[Any]:
    """The numbers from each start on, one run after the other."""
    return np.asarray((starts - lengths.cumsum() + lengths).repeat(lengths) + np.arange(lengths.sum()))
