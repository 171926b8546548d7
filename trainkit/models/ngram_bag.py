"""A bag of n-grams, in the manner of fastText (Joulin et al. 2017)."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from trainkit.engine.options import Count, about
from trainkit.models.embedding import EmbeddingDim
from trainkit.models.text_layers import Dropout, Rate, Spans, TokenEncoder
from trainkit.registry import register

_PRIME, _FACTOR = 2**31 - 1, 1_000_003
_MOST_RUN_WEIGHTS = 2**22  # an optimizer visits all of them at each step


@register("model", "ngram_bag")
class NgramBag(nn.Module):
    """A linear layer over the summed embeddings of a text's words, subwords and runs of words."""

    def __init__(
        self,
        vocab_size: Count,
        num_subwords: Count,
        num_classes: Count,
        embedding_dim: EmbeddingDim = 32,
        ngrams: Annotated[int, Field(ge=1, le=8), about("the longest run of tokens that is a feature")] = 3,
        dropout: Annotated[Rate, about("the share of tokens that training leaves out")] = 0.1,
        vectors: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.encoder = TokenEncoder(vocab_size, num_subwords, embedding_dim, 0, vectors)
        num_buckets = min(16 * vocab_size, _MOST_RUN_WEIGHTS // embedding_dim) if ngrams > 1 else 0
        self.runs, self.ngrams = nn.Parameter(torch.zeros(num_buckets, embedding_dim)), ngrams
        self.dropout = Dropout(dropout, whole_rows=True)
        self.output = nn.Linear(embedding_dim, num_classes)

    def forward(self, tokens: Tensor, subwords: Tensor) -> Tensor:
        """From (batch, time) and (batch, time, subwords), padded at the end with 0, to logits (batch, classes)."""
        spans = Spans(tokens)
        features, keys = self.encoder(spans.pack(tokens), spans.pack(subwords)), tokens
        for _ in range(self.ngrams - 1):  # a run belongs to its last token
            keys = ((functional.pad(keys, (1, -1)) + 1) * _FACTOR + tokens) % _PRIME
            features = features + self.runs.index_select(0, spans.pack(keys) % len(self.runs))
        # By the root of the length: a mean would make a long text less certain than a short one.
        text = spans.sum(self.dropout(features)) / spans.lengths[:, None].sqrt()
        logits: Tensor = self.output(text)
        return logits
