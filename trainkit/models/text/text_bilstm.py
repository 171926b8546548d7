"""A recurrent text classifier, pooled as by Conneau et al. (2017)."""

from typing import Annotated

from torch import Tensor, nn

from trainkit.engine.storage.axes import Axes, class_axes
from trainkit.models.layers.dropout import Dropout, Rate
from trainkit.models.layers.packed_tokens import spans_in
from trainkit.models.layers.ragged_lstm import RaggedBiLstm
from trainkit.models.text.token_encoder import EmbeddingDim, StartingVectors, TokenEncoder, WordDropout
from trainkit.registry import register
from trainkit.signature import Count, about


@register("model", "text_bilstm")
class TextBiLstm(nn.Module):
    """A BiLSTM over words and their subwords, whose states are pooled by their maximum."""

    tokens_at_once = 2**13  # in a batch of `predict`

    def __init__(
        self,
        vocab_size: Count,
        num_subwords: Count,
        num_classes: Count,
        embedding_dim: EmbeddingDim = 64,
        hidden_size: Annotated[Count, about("in each direction")] = 96,
        num_layers: Count = 1,
        dropout: Annotated[Rate, about("after each layer")] = 0.5,
        word_dropout: WordDropout = 0.15,
        vectors: StartingVectors = None,
    ) -> None:
        super().__init__()
        self.encoder = TokenEncoder(vocab_size, num_subwords, embedding_dim, word_dropout, vectors)
        widths = [embedding_dim, *[2 * hidden_size] * (num_layers - 1)]
        self.layers = nn.ModuleList(RaggedBiLstm(width, hidden_size) for width in widths)
        self.dropout = Dropout(dropout)
        self.output = nn.Linear(2 * hidden_size, num_classes)

    def named_axes(self) -> Axes:
        return class_axes("output")

    def forward(self, tokens: Tensor, subwords: Tensor) -> Tensor:
        """From (batch, time) and (batch, time, subwords), padded at the end with 0, to logits (batch, classes)."""
        packed = spans_in(tokens)
        hidden = self.encoder(packed.pack(tokens), packed.pack(subwords))
        for depth, layer in enumerate(self.layers):
            hidden = layer(self.dropout(hidden) if depth else hidden, packed)
        logits: Tensor = self.output(self.dropout(packed.max(hidden)))
        return logits
