"""The convolutional text classifier of Kim (2014)."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from trainkit.engine.options import Count, about
from trainkit.models.embedding import EmbeddingDim, token_embedding
from trainkit.registry import register


@register("model", "text_cnn")
class TextCNN(nn.Module):
    """Convolutions of several widths over token embeddings, each pooled by its maximum."""

    def __init__(
        self,
        vocab_size: Count,
        num_classes: Count,
        embedding_dim: EmbeddingDim = 128,
        num_filters: Annotated[Count, about("for each kernel size")] = 100,
        kernel_sizes: Annotated[tuple[Count, ...], Field(min_length=1), about("in tokens")] = (2, 3, 4),
        dropout: Annotated[float, Field(ge=0, lt=1), about("of the pooled features")] = 0.5,
        vectors: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.embedding = token_embedding(vocab_size, embedding_dim, vectors, std=0.02)
        self.kernel_sizes = tuple(kernel_sizes)
        self.convolutions = nn.ModuleList(
            nn.Conv1d(embedding_dim, num_filters, size, padding=size - 1) for size in kernel_sizes
        )
        self.dropout = nn.Dropout(dropout)
        self.output = nn.Linear(num_filters * len(kernel_sizes), num_classes)

    def forward(self, tokens: Tensor) -> Tensor:
        """From (batch, time), padded at the end with 0, to logits (batch, classes)."""
        present = tokens != 0
        lengths = present.sum(1)[:, None, None]
        # Masked, so that padding is zero even in weights from elsewhere.
        embedded = (self.embedding(tokens) * present[:, :, None]).transpose(1, 2)  # (batch, channels, time)
        pooled = []
        for size, convolution in zip(self.kernel_sizes, self.convolutions, strict=True):
            windows = convolution(embedded)  # (batch, filters, time + size - 1)
            past_the_text = torch.arange(windows.shape[2], device=tokens.device) >= lengths + size - 1
            pooled.append(windows.masked_fill(past_the_text, 0).max(2).values)
        logits: Tensor = self.output(self.dropout(torch.cat(pooled, 1).relu()))
        return logits
