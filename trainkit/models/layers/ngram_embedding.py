"""Vectors for the n-grams that end at each token, which tell a language model early what attention learns late."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainkit.engine.storage.axes import Axes, Axis

_MULTIPLIER, _PRIME = 1_000_003, 2**31 - 1
_GAIN = 4.0  # a row is seldom used, so it should move further in a step than other weights do


class NgramEmbedding(nn.Module):
    """N-grams of two to `longest` tokens share one table, by a hash. It starts at zero."""

    def __init__(self, vocab_size: int, longest: int, buckets: int, width: int) -> None:
        super().__init__()
        self.longest = longest
        self.weight = nn.Parameter(torch.zeros(buckets, width))
        self.codes = nn.Buffer(torch.arange(1, vocab_size + 1))  # what is hashed for each token

    def named_axes(self) -> Axes:
        """A token that a later run adds keeps the code of what it was read as, so that no prediction changes."""
        return {"codes": Axis("tokens")}

    def forward(self, tokens: Tensor) -> Tensor:
        """From (batch, time) to (batch, time, width). A token of -1 is padding, and counts as no token at all."""
        hashes = [self.codes[tokens] * (tokens >= 0)]
        while len(hashes) < self.longest:
            of_previous = functional.pad(hashes[-1], (1, 0))[:, :-1]
            hashes.append((of_previous * _MULTIPLIER + hashes[0]) % _PRIME)
        return _GAIN * functional.embedding(torch.stack(hashes[1:]) % len(self.weight), self.weight).sum(0)
