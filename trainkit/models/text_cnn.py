"""The convolutional text classifier of Kim (2014), averaged with a bag of n-grams."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from trainkit.engine.options import Count, about
from trainkit.models.embedding import EmbeddingDim
from trainkit.models.ngram_bag import NgramBag
from trainkit.models.text_layers import Dropout, Rate, Spans, TokenEncoder, WordDropout
from trainkit.registry import register

_POSITIONS = 8  # how a text opens often tells its kind; all later tokens share one position


@register("model", "text_cnn")
class TextCNN(nn.Module):
    """Convolutions of several widths over words and their subwords, averaged with a bag of n-grams.

    Training sends each text through only one of the two. Trained on their sum, they would make the same mistakes.
    """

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
        vectors: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.encoder = TokenEncoder(vocab_size, num_subwords, embedding_dim, word_dropout, vectors)
        self.positions = nn.Parameter(torch.zeros(_POSITIONS, embedding_dim))
        # Conv1d prepares anew for each length, and the tokens of a batch are seldom as many twice.
        self.convolutions = nn.ModuleList(nn.Linear(size * embedding_dim, num_filters) for size in kernel_sizes)
        self.dropout = Dropout(dropout)
        self.output = nn.Linear(num_filters * len(kernel_sizes), num_classes)
        self.bag = NgramBag(vocab_size, num_subwords, num_classes) if bag_share else None
        self.bag_share, self.margin = bag_share, max(kernel_sizes) - 1

    def forward(self, tokens: Tensor, subwords: Tensor) -> Tensor:
        """From (batch, time) and (batch, time, subwords), padded at the end with 0, to logits (batch, classes)."""
        if self.bag is None:
            return self._convolved(tokens, subwords)
        if not self.training:
            return torch.add(self._convolved(tokens, subwords), self.bag(tokens, subwords)) / 2
        to_bag = torch.rand(len(tokens), device=tokens.device) < self.bag_share
        logits = [self._convolved(tokens[~to_bag], subwords[~to_bag]), self.bag(tokens[to_bag], subwords[to_bag])]
        return torch.cat(logits).index_select(0, to_bag.byte().argsort(stable=True).argsort())

    def _convolved(self, tokens: Tensor, subwords: Tensor) -> Tensor:
        spans = Spans(tokens, self.margin)  # so that no window reaches from one text into the next
        tokens = spans.pack(tokens)
        positions = self.positions.index_select(0, spans.positions.clamp(max=_POSITIONS - 1))
        embedded = self.encoder(tokens, spans.pack(subwords)) + positions * (tokens != 0)[:, None]
        shifted = functional.pad(embedded, (0, 0, self.margin, 0))
        windows = torch.cat([shifted[self.margin - back :][: len(tokens)] for back in range(self.margin + 1)], 1)
        features = torch.cat([layer(windows[:, : layer.in_features]) for layer in self.convolutions], 1)
        logits: Tensor = self.output(self.dropout(spans.max(features)))
        return logits
