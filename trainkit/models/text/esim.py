"""A classifier of sentence pairs in the manner of ESIM (Chen et al. 2017)."""

from typing import Annotated

import torch
from torch import Tensor, nn

from trainkit.engine.storage.axes import Axes, class_axes
from trainkit.models.layers.dropout import Dropout, Rate
from trainkit.models.layers.packed_tokens import PackedTokens, spans_in
from trainkit.models.layers.ragged_lstm import RaggedBiLstm
from trainkit.models.text.token_encoder import EmbeddingDim, StartingVectors, TokenEncoder, WordDropout
from trainkit.registry import register
from trainkit.signature import Count, about

_MATCH_DIM = 8
_MATCH_BONUS = 4.0


@register("model", "esim")
class Esim(nn.Module):
    """Reads two texts with a BiLSTM, aligns their tokens by attention, and reads the differences with another.

    It is also told which tokens the texts share, which a few thousand pairs are too few to learn.
    """

    def __init__(
        self,
        vocab_size: Count,
        num_subwords: Count,
        num_classes: Count,
        embedding_dim: EmbeddingDim = 64,
        hidden_size: Annotated[Count, about("in each direction")] = 48,
        dropout: Annotated[Rate, about("before each layer")] = 0.2,
        word_dropout: WordDropout = 0.1,
        vectors: StartingVectors = None,
    ) -> None:
        super().__init__()
        self.encoder = TokenEncoder(vocab_size, num_subwords, embedding_dim, word_dropout, vectors, std=0.1)
        self.shared = nn.Embedding(2, _MATCH_DIM)
        self.reader = RaggedBiLstm(embedding_dim + _MATCH_DIM, hidden_size)
        self.match_bonus = nn.Parameter(torch.tensor(_MATCH_BONUS))
        self.comparison = nn.Linear(8 * hidden_size + _MATCH_DIM, hidden_size)
        self.composer = RaggedBiLstm(hidden_size, hidden_size)
        self.hidden = nn.Linear(8 * hidden_size, 2 * hidden_size)
        self.output = nn.Linear(2 * hidden_size, num_classes)
        self.dropout = Dropout(dropout)

    def named_axes(self) -> Axes:
        return class_axes("output")

    def forward(self, tokens: Tensor, subwords: Tensor, matches: Tensor) -> Tensor:
        """From (batch, 2, time), (batch, 2, time, subwords) and (batch, time, time) to logits (batch, classes)."""
        tokens, subwords = tokens.flatten(0, 1), subwords.flatten(0, 1)
        packed = spans_in(tokens)
        is_shared = torch.stack([matches.any(2), matches.any(1)], 1).flatten(0, 1)
        shared = self.shared(packed.pack(is_shared).long())
        words = self.dropout(self.encoder(packed.pack(tokens), packed.pack(subwords)))
        own = self.reader(torch.cat([words, shared], 1), packed)  # (places, 2 * hidden)
        other = self._aligned(own, packed, matches)
        compared = self.comparison(torch.cat([own, other, own - other, own * other, shared], 1)).relu()
        composed = self.composer(self.dropout(compared), packed)
        pooled = torch.cat([packed.mean(composed), packed.max(composed)], 1).view(matches.shape[0], -1)
        logits: Tensor = self.output(self.dropout(self.hidden(self.dropout(pooled)).tanh()))
        return logits

    def _aligned(self, states: Tensor, packed: PackedTokens, matches: Tensor) -> Tensor:
        """For each token, a mean of the other text's states in which the similar ones weigh most."""
        first, second = packed.pad(states).unflatten(0, (-1, 2)).unbind(1)
        in_first, in_second = packed.present.unflatten(0, (-1, 2)).unbind(1)
        scores = first @ second.mT + self.match_bonus * matches.to(self.match_bonus.dtype)  # (batch, time, time)
        for_first = scores.masked_fill(~in_second[:, None], -torch.inf).softmax(2) @ second
        for_second = scores.mT.masked_fill(~in_first[:, None], -torch.inf).softmax(2) @ first
        return packed.pack(torch.stack([for_first, for_second], 1).flatten(0, 1))
