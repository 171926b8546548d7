"""What the text classifiers share. They work on the tokens of a batch end to end, since half of it is padding."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from trainkit.engine.options import about
from trainkit.models.embedding import token_embedding

Rate = Annotated[float, Field(ge=0, lt=1)]
WordDropout = Annotated[Rate, about("the share of words that training takes for unknown")]

_UNKNOWN = 1


class Spans:
    """Where each text lies. It has `margin` places of padding after it, and an empty one has a place too."""

    def __init__(self, tokens: Tensor, margin: int = 0) -> None:
        self.lengths = ((tokens != 0).sum(1) + margin).clamp(min=1)
        self.present = torch.arange(tokens.shape[1] + margin, device=tokens.device) < self.lengths[:, None]
        self.owners, self.positions = self.present.nonzero().unbind(1)
        self._width = tokens.shape[1]

    def pack(self, padded: Tensor) -> Tensor:
        """From (batch, time, ...) to (places, ...)."""
        places = self.owners * self._width + self.positions.clamp(max=self._width - 1)
        values = padded.flatten(0, 1).index_select(0, places)
        if self.present.shape[1] == self._width:
            return values
        return values * (self.positions < self._width).view(-1, *[1] * (values.dim() - 1))

    def pad(self, values: Tensor) -> Tensor:
        """From (places, width) to (batch, time, width)."""
        places = self.owners * self.present.shape[1] + self.positions
        padded = values.new_zeros(self.present.numel(), values.shape[1]).index_copy(0, places, values)
        return padded.view(*self.present.shape, -1)

    def sum(self, values: Tensor) -> Tensor:
        """From (places, width) to (batch, width)."""
        return values.new_zeros(len(self.lengths), values.shape[1]).index_add(0, self.owners, values)

    def mean(self, values: Tensor) -> Tensor:
        return self.sum(values) / self.lengths[:, None]

    def max(self, values: Tensor) -> Tensor:
        """At least 0, as if after a ReLU."""
        zeros = values.new_zeros(len(self.lengths), values.shape[1])
        return zeros.scatter_reduce(0, self.owners[:, None].expand_as(values), values, "amax")


class TokenEncoder(nn.Module):
    """A token's embedding plus those of its subwords, which are all that is known of a new word."""

    def __init__(
        self,
        vocab_size: int,
        num_subwords: int,
        width: int,
        word_dropout: float,
        vectors: Tensor | None,
        std: float = 0.02,
    ) -> None:
        super().__init__()
        self.embedding = token_embedding(vocab_size, width, vectors, std)
        self.subwords = nn.Parameter(torch.zeros(num_subwords, width))
        self.word_dropout = word_dropout

    def forward(self, tokens: Tensor, subwords: Tensor) -> Tensor:
        """From (places,) and (places, subwords) to (places, width), which is zero for padding."""
        is_token = tokens != 0
        if self.training and self.word_dropout:
            tokens = tokens.masked_fill(torch.rand(len(tokens), device=tokens.device) < self.word_dropout, _UNKNOWN)
        used = subwords != 0
        counts = used.sum(1)
        sums = functional.embedding_bag(subwords[used], self.subwords, counts.cumsum(0) - counts, mode="sum")
        words = self.embedding.weight.index_select(0, tokens) * is_token[:, None]
        return words + sums * counts.clamp(min=1).to(sums.dtype).rsqrt()[:, None]


class Dropout(nn.Module):
    """As torch's, whose sampler takes twice as long on a CPU. With `whole_rows`, it drops tokens."""

    def __init__(self, rate: float, whole_rows: bool = False) -> None:
        super().__init__()
        self.rate, self.whole_rows = rate, whole_rows

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.rate:
            return values
        noise = torch.rand_like(values[:, :1] if self.whole_rows else values)
        return values * noise.ge_(self.rate).div_(1 - self.rate)
