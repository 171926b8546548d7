"""The convolutional text classifier of Kim (2014), averaged with a bag of n-grams."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from trainkit.engine.storage.axes import Axes, class_axes
from trainkit.models.layers.cpu import is_eager_on_cpu, rounded_up
from trainkit.models.layers.dropout import Dropout, Rate
from trainkit.models.layers.pooled_convolution import pooled_convolution, pooled_convolution_of_sums
from trainkit.models.layers.row_sums import Entries, row_sums
from trainkit.models.text.ngram_bag import Bag, fitting_buckets
from trainkit.models.text.token_encoder import EmbeddingDim, StartingVectors, TokenEncoder, WordDropout
from trainkit.registry import register
from trainkit.signature import Count, about

_POSITIONS = 8  # how a text opens often tells its kind; all later tokens share one position
_BAG_WIDTH = 32
_BAG_GAIN = 8  # Adam moves a weight by about the rate a step, which is too slow for a score


@register("model", "text_cnn")
class TextCNN(nn.Module):
    """Convolutions of several widths over words and their subwords, averaged with a bag of n-grams.

    Training sends each text through only one of the two. Trained on their sum, they would make the same mistakes.
    """

    tokens_at_once = 2**15  # in a batch of `predict`

    def __init__(
        self,
        vocab_size: Count,
        num_subwords: Count,
        num_classes: Count,
        embedding_dim: EmbeddingDim = 64,
        num_filters: Annotated[Count, about("for each kernel size")] = 100,
        kernel_sizes: Annotated[tuple[Count, ...], Field(min_length=1), about("in tokens")] = (2, 3, 4),
        dropout: Annotated[Rate, about("of the pooled features")] = 0.5,
        word_dropout: WordDropout = 0.1,
        bag_share: Annotated[Rate, about("the share of texts that train the bag; 0 leaves it out")] = 0.45,
        vectors: StartingVectors = None,
        stand_ins: Sequence[int] = (),
        first_facts: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        # An optimizer visits every weight at each step, and larger tables of subwords score no better.
        num_rows = min(num_subwords, max((vocab_size - len(stand_ins)) // 2, 2048))
        self.encoder = TokenEncoder(vocab_size, num_rows, embedding_dim, word_dropout, vectors)
        self.positions = nn.Parameter(torch.zeros(_POSITIONS, embedding_dim))
        # One convolution of the largest size is faster than several. `mask` cuts each filter down to its own.
        sizes = torch.tensor(kernel_sizes).repeat_interleave(num_filters)[:, None, None]
        self.mask: Tensor
        self.register_buffer("mask", (torch.arange(max(kernel_sizes))[:, None] < sizes).float(), persistent=False)
        noise = torch.empty(len(sizes), max(kernel_sizes), embedding_dim).uniform_(-1, 1)
        self.filters = nn.Parameter(noise * self.mask * (sizes * embedding_dim).rsqrt())
        self.bias = nn.Parameter(torch.zeros(len(sizes)))
        self.dropout = Dropout(dropout)
        self.output = nn.Linear(len(sizes), num_classes)
        first_classes = (first_facts or {}).get("num_classes", num_classes)
        self.bag = _small_bag(vocab_size, num_subwords, num_classes, stand_ins, first_classes) if bag_share else None
        self.bag_share, self.kernel_sizes, self.margin = bag_share, kernel_sizes, max(kernel_sizes) - 1

    def named_axes(self) -> Axes:
        return class_axes("output")

    def forward(self, tokens: Tensor, subwords: Tensor) -> Tensor:
        """From (batch, time) and (batch, time, subwords), padded at the end with 0, to logits (batch, classes)."""
        if self.bag is None:
            return self._convolved(tokens, subwords)
        if not self.training:
            return torch.add(self._convolved(tokens, subwords), self.bag(tokens, subwords)) / 2
        order = torch.randperm(len(tokens), device=tokens.device)
        cut = int(len(tokens) * self.bag_share + torch.rand(()).item())  # rounded at random, for the smallest batches
        tokens, subwords = tokens.index_select(0, order), subwords.index_select(0, order)
        logits = [self.bag(tokens[:cut], subwords[:cut]), self._convolved(tokens[cut:], subwords[cut:])]
        return torch.cat(logits).index_select(0, order.argsort())

    def _convolved(self, tokens: Tensor, subwords: Tensor) -> Tensor:
        """A window may hang over either end of its text, where it reads zeros."""
        pooled = (self._sparse if is_eager_on_cpu(tokens) else self._padded)(tokens, subwords, self.filters * self.mask)
        logits: Tensor = self.output(self.dropout(pooled))
        return logits

    def _padded(self, tokens: Tensor, subwords: Tensor, filters: Tensor) -> Tensor:
        present, times = tokens != 0, torch.arange(tokens.shape[1] + self.margin, device=tokens.device)
        positions = functional.embedding(times[: tokens.shape[1]].clamp(max=_POSITIONS - 1), self.positions)
        embedded = self.encoder(tokens, subwords) + positions * present[..., None]
        responses = functional.conv1d(embedded.mT, filters.mT, self.bias, padding=self.margin)  # (batch, filters, time)
        is_past = times >= present.sum(1, keepdim=True) + self.margin
        return responses.masked_fill(is_past[:, None], 0).max(2).values.relu()

    def _sparse(self, tokens: Tensor, subwords: Tensor, filters: Tensor) -> Tensor:
        """The texts lie end to end, with a margin of zeros before each, so that no window reaches into two."""
        owners, positions = places = tokens.numpy().nonzero()
        rows, ones = np.arange(len(owners)) + (owners + 1) * self.margin, np.ones(len(owners), np.float32)
        terms = self.encoder.terms(tokens.numpy()[places], subwords.numpy()[places], rows, ones)
        terms.append((self.positions, Entries(rows, np.minimum(positions, _POSITIONS - 1), ones)))
        num_windows = np.bincount(owners, minlength=len(tokens)) + self.margin
        if self.encoder.embeds_once(len(owners)):
            count = len(self.kernel_sizes)
            groups = zip(self.kernel_sizes, filters.chunk(count), self.bias.chunk(count), strict=True)
            pooled = [pooled_convolution_of_sums(terms, own[:, :size], bias, num_windows) for size, own, bias in groups]
            return torch.cat(pooled, 1)
        embedded = row_sums(terms, rounded_up(int(num_windows.sum()) + 1, bits=5) + self.margin)
        return pooled_convolution(embedded, filters, self.bias, num_windows)


def _small_bag(
    vocab_size: int, num_subwords: int, num_classes: int, stand_ins: Sequence[int], first_classes: int
) -> Bag:
    """With few classes, an n-gram's embedding is simply its score for each.

    Its form and the sizes of its hashed tables follow the first run's data, so that later runs can keep its weights.
    """
    is_direct = first_classes <= _BAG_WIDTH and num_classes <= 4 * _BAG_WIDTH
    first_tokens, width = vocab_size - len(stand_ins), num_classes if is_direct else _BAG_WIDTH
    num_rows, num_buckets = (
        max(2 * first_tokens, 8192),
        fitting_buckets(4 * first_tokens, min(first_classes, _BAG_WIDTH)),
    )
    encoder = TokenEncoder(vocab_size, min(num_subwords, num_rows), width, 0, None, std=0 if is_direct else 0.02)
    output = nn.Identity() if is_direct else nn.Linear(width, num_classes)
    return Bag(
        encoder, output, num_buckets, ngrams=3, dropout=0.1, stand_ins=stand_ins, gain=_BAG_GAIN if is_direct else 1
    )
