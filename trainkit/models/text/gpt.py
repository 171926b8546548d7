"""A small decoder-only transformer."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from trainkit.engine.storage.axes import Axes, Axis
from trainkit.errors import InputError
from trainkit.generation.cache import KeyValueCache
from trainkit.generation.continuation import Prompts
from trainkit.models.layers.dropout import Dropout, Rate
from trainkit.models.layers.feed_forward import feed_forward
from trainkit.models.layers.ngram_embedding import NgramEmbedding
from trainkit.registry import register
from trainkit.signature import Count, about

_ROTARY_BASE = 1000.0


@register("model", "gpt")
class Gpt(nn.Module):
    """Causal self-attention with rotary positions, which needs no fixed context length."""

    def __init__(
        self,
        vocab_size: Count,
        embedding_dim: Annotated[Count, about("numbers per token, in every layer")] = 128,
        num_layers: Count = 3,
        num_heads: Count = 4,
        dropout: Annotated[Rate, about("of the embeddings, and of what each layer adds")] = 0.0,
        ngrams: Annotated[Count, Field(le=16), about("also embed the last 2 to this many tokens, as wholes")] = 1,
        ngram_buckets: Annotated[Count, about("rows of the table that those n-grams share")] = 16384,
    ) -> None:
        super().__init__()
        if embedding_dim % (2 * num_heads):
            raise InputError(f"must be a multiple of {2 * num_heads}, twice num_heads", "model.embedding_dim")
        self.head_dim = embedding_dim // num_heads
        self.embedding = nn.Embedding(vocab_size, embedding_dim)
        nn.init.normal_(self.embedding.weight, std=0.5)
        self.ngrams = NgramEmbedding(vocab_size, ngrams, ngram_buckets, embedding_dim) if ngrams > 1 else None
        self.dropout = Dropout(dropout)
        self.blocks = nn.ModuleList(Block(embedding_dim, num_heads, dropout) for _ in range(num_layers))
        self.norm = nn.LayerNorm(embedding_dim)
        self.output = nn.Linear(embedding_dim, vocab_size)

    def named_axes(self) -> Axes:
        return dict.fromkeys(["embedding.weight", "output.weight", "output.bias"], Axis("tokens"))

    def forward(self, tokens: Tensor) -> Tensor:
        """From (batch, time) to the logits of each next token, (batch, time, vocab_size)."""
        logits: Tensor = self.output(self._hidden(tokens, None))
        return logits

    def continuation(self, prompts: Prompts) -> KeyValueCache:
        device = self.embedding.weight.device
        return KeyValueCache(lambda tokens, cache: self.output(self._hidden(tokens, cache)[:, -1]), prompts, device)

    def _hidden(self, tokens: Tensor, cache: KeyValueCache | None) -> Tensor:
        rates = _ROTARY_BASE ** (-torch.arange(0, self.head_dim, 2, device=tokens.device) / self.head_dim)
        positions = cache.positions if cache else torch.arange(tokens.shape[1], device=tokens.device)
        angles = positions[:, None] * rates
        cos, sin = angles.cos(), angles.sin()
        rotation = torch.cat([cos, cos], 1), torch.cat([-sin, sin], 1)  # each (time, head_dim)
        hidden = self.embedding(tokens)
        if self.ngrams:
            recent = cache.history[:, 1 - self.ngrams.longest - tokens.shape[1] :] if cache else tokens
            hidden = hidden + self.ngrams(recent)[:, -tokens.shape[1] :]
        hidden = self.dropout(hidden)
        for block in self.blocks:
            hidden = block(hidden, *rotation, cache)
        normalized: Tensor = self.norm(hidden)
        return normalized


class Block(nn.Module):
    def __init__(self, width: int, num_heads: int, dropout: float) -> None:
        super().__init__()
        self.num_heads = num_heads
        self.attention_norm = nn.LayerNorm(width)
        self.query_key_value = nn.Linear(width, 3 * width, bias=False)
        self.attention_output = nn.Linear(width, width, bias=False)
        self.mlp = feed_forward(width)
        self.dropout = Dropout(dropout)

    def forward(self, hidden: Tensor, cos: Tensor, sin: Tensor, cache: KeyValueCache | None = None) -> Tensor:
        heads = self.query_key_value(self.attention_norm(hidden)).unflatten(2, (3, self.num_heads, -1))
        query, key, value = heads.permute(2, 0, 3, 1, 4).unbind()  # each (batch, heads, time, head_dim)
        query, key = ((part * cos + part.roll(part.shape[3] // 2, 3) * sin).to(value.dtype) for part in (query, key))
        if cache:
            attended = functional.scaled_dot_product_attention(query, *cache.extended(self, key, value), cache.mask)
        else:
            attended = functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        hidden = hidden + self.dropout(self.attention_output(attended.transpose(1, 2).flatten(2)))
        output: Tensor = hidden + self.dropout(self.mlp(hidden))
        return output
