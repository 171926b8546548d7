"""Cuts many texts at once where no token can go on: at ASCII spaces, and around ASCII punctuation.

A piece of ASCII is then one token, and `tokenize` decides on the others. Arrays go to and from Arrow as buffers,
since its own conversions import pandas.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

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


class Pieces(NamedTuple):
    different: list[str]
    codes: NDArray[np.int32]  # of each piece, among those
    ends: NDArray[np.intp]  # of each text, among the pieces


def pieces_of(texts: Sequence[bytes]) -> Pieces:
    """Of texts in UTF-8, with lone surrogates allowed."""
    data = b" ".join([b"", *texts])
    kinds = np.frombuffer(data.translate(_KINDS), np.uint8)
    is_start = np.frombuffer((kinds[:-1] * np.uint8(8) + kinds[1:]).tobytes().translate(_STARTS), bool)
    starts = np.flatnonzero(is_start)
    ends = np.searchsorted(starts, np.fromiter(map(len, texts), np.int64, len(texts)).cumsum() + np.arange(len(texts)))

    letters = data.translate(None, _SPACES)
    borders = np.append(np.flatnonzero(is_start[kinds[1:] != _SPACE]), len(letters))
    buffers = [None, pa.py_buffer(borders), pa.py_buffer(letters)]
    encoded = pa.Array.from_buffers(pa.large_binary(), len(starts), buffers).dictionary_encode()
    _, own_borders, own_letters = encoded.dictionary.buffers()
    ends_of_different = np.frombuffer(own_borders, np.int64, len(encoded.dictionary) + 1)[1:]
    spaced = np.insert(np.frombuffer(own_letters, np.uint8), ends_of_different, ord(" "))
    different = spaced.tobytes().decode(errors="surrogatepass").split(" ")[: len(encoded.dictionary)]
    return Pieces(different, np.frombuffer(encoded.indices.buffers()[1], np.int32, len(starts)), ends)
