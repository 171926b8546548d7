"""What a classifier sees of a token: its number in the vocabulary, and the pieces of its spelling."""

import zlib
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from trainkit.data.vocabulary import Vocabulary, shape_of

_SIZES = (3, 4, 5)
_MOST_SUBWORDS = 24
_CACHED_TOKENS = 300_000


class TextInputs:
    """Subwords are hashed to the numbers from 1 to `num_subwords - 1`, so an unknown token has them too."""

    def __init__(self, vocabulary: Vocabulary, num_subwords: int) -> None:
        self.vocabulary, self.num_subwords = vocabulary, num_subwords
        self._rows: dict[str, bytes] = {}

    def collate(self, texts: Sequence[Sequence[str]]) -> tuple[Tensor, Tensor]:
        """Tokens (batch, time) and subwords (batch, time, 24), padded with 0. Time is 1 at the least."""
        rows = b"".join([self._rows.get(token) or self._row(token) for tokens in texts for token in tokens])
        lengths = np.array([len(tokens) for tokens in texts])
        present = np.arange(max(lengths.max(), 1)) < lengths[:, None]
        batch = np.zeros((*present.shape, 1 + _MOST_SUBWORDS), np.int64)
        batch[present] = np.frombuffer(rows, np.int32).reshape(-1, 1 + _MOST_SUBWORDS)
        return torch.from_numpy(batch[..., 0].copy()), torch.from_numpy(batch[..., 1:])

    def _row(self, token: str) -> bytes:
        pieces = (piece.encode(errors="surrogatepass") for piece in subwords(token, self.vocabulary.lowercase))
        numbers = [1 + zlib.crc32(piece) % (self.num_subwords - 1) for piece in pieces]
        padding = [0] * (_MOST_SUBWORDS - len(numbers))
        row = np.array([*self.vocabulary.encode([token]), *numbers, *padding], np.int32).tobytes()
        if len(self._rows) < _CACHED_TOKENS:
            self._rows[token] = row
        return row


def subwords(token: str, lowercase: bool) -> list[str]:
    """Its shape, and its runs of a few characters, the short ones first."""
    marked = f"<{token.casefold() if lowercase else token}>"
    starts = range(_MOST_SUBWORDS)
    runs = [marked[start : start + size] for size in _SIZES for start in starts[: max(len(marked) - size + 1, 0)]]
    return [shape_of(token), *runs][:_MOST_SUBWORDS]
