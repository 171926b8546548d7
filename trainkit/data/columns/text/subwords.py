"""The pieces of a token's spelling: its shape, and its first runs of 3, then 4, then 5 characters, as in `<cat>`.

A piece is known by the CRC-32 of its UTF-8. NumPy computes those of many tokens at once, a byte at a time.
"""

import zlib
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from trainkit.data.columns.text.sequences import lengths_of
from trainkit.data.columns.text.vocabulary import RESERVED, shape_of

MOST_SUBWORDS = 24
_SIZES = (3, 4, 5)
_LONGEST = MOST_SUBWORDS + 1  # characters, which have enough runs of the first size
_ONES = 2**32 - 1
_CRC_STEPS = np.array([zlib.crc32(bytes([byte]), _ONES) ^ _ONES for byte in range(256)], np.uint32)
_OF_SHAPES = {shape: zlib.crc32(shape.encode()) for shape in RESERVED}


def hashed_subwords(tokens: Sequence[str], lowercase: bool, num_subwords: int) -> NDArray[np.uint32]:
    """(tokens, 24), as numbers from 1 to `num_subwords - 1`, padded with 0."""
    marked = [f"<{token}>"[:_LONGEST] for token in (map(str.casefold, tokens) if lowercase else tokens)]
    lengths = lengths_of(marked)
    sizes, starts = _runs()[:, lengths]
    by_size = _checksums("".join(marked))
    checksums = np.empty((len(tokens), MOST_SUBWORDS), np.uint32)
    checksums[:, 0] = [_OF_SHAPES[shape] for shape in map(shape_of, tokens)]
    checksums[:, 1:] = by_size.take(sizes * by_size.shape[1] + starts + (lengths.cumsum() - lengths)[:, None])
    numbers = 1 + checksums % np.uint32(num_subwords - 1)
    numbers[:, 1:] *= sizes > 0
    return numbers


@cache
def _runs() -> NDArray[np.int64]:
    """(2, lengths, 23): the size and the start of each run in a marked token of each length. Padding has size 0."""
    found = np.zeros((_LONGEST + 1, MOST_SUBWORDS - 1, 2), np.int64)
    for length in range(min(_SIZES), _LONGEST + 1):
        runs = [(size, start) for size in _SIZES for start in range(length - size + 1)][: MOST_SUBWORDS - 1]
        found[length, : len(runs)] = runs
    return found.transpose(2, 0, 1).copy()


def _checksums(text: str) -> NDArray[np.uint32]:
    """(sizes from 0, characters): of the run of that size which starts at each."""
    data = np.frombuffer((text + " " * max(_SIZES)).encode(errors="surrogatepass"), np.uint8)
    firsts = np.flatnonzero(data & 0xC0 != 0x80)  # the first byte of each character
    widths, leading = np.diff(firsts), data[firsts]
    states = np.full((max(_SIZES) + 1, len(text)), _ONES, np.uint32)
    for size in range(max(_SIZES)):
        added, state = slice(size, size + len(text)), states[size + 1]
        state[:] = _fed(states[size], leading[added])
        places, byte = np.flatnonzero(widths[added] > 1), 1
        while len(places):
            state[places] = _fed(state[places], data[firsts[places + size] + byte])
            places = places[widths[places + size] > (byte := byte + 1)]
    return ~states


def _fed(states: NDArray[np.uint32], data: NDArray[np.uint8]) -> NDArray[np.uint32]:
    return _CRC_STEPS.take(states.astype(np.uint8) ^ data) ^ (states >> np.uint32(8))
