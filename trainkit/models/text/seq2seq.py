"""A small encoder-decoder transformer."""

import math
from typing import Annotated, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainkit.data.columns.text.pairs import END, PADDING
from trainkit.data.columns.text.sequences import padded
from trainkit.engine.storage.axes import Axes, Axis, class_axes
from trainkit.errors import InputError
from trainkit.generation.cache import KeyValueCache
from trainkit.generation.continuation import Prompts
from trainkit.models.layers.cpu import is_eager_on_cpu
from trainkit.models.layers.dropout import Dropout, Rate
from trainkit.models.layers.feed_forward import feed_forward
from trainkit.registry import register
from trainkit.signature import Count, about

_POSITION_BASE = 1000.0
_MOST_PLAIN_KEYS = 256


class Source(NamedTuple):
    """What one layer of the decoder attends to."""

    key: Tensor  # (batch, heads, time, head_dim), like the value
    value: Tensor
    mask: Tensor


@register("model", "seq2seq")
class Seq2Seq(nn.Module):
    """An encoder-decoder transformer (Vaswani et al. 2017), which normalizes before each layer."""

    def __init__(
        self,
        source_vocab_size: Count,
        target_vocab_size: Count,
        embedding_dim: Annotated[Count, about("numbers per token, in every layer")] = 128,
        num_encoder_layers: Count = 3,
        num_decoder_layers: Count = 2,
        num_heads: Count = 4,
        dropout: Annotated[Rate, about("of the embeddings, and of what each layer adds")] = 0.1,
    ) -> None:
        super().__init__()
        if embedding_dim % (2 * num_heads):
            raise InputError(f"must be a multiple of {2 * num_heads}, twice num_heads", "model.embedding_dim")
        self.source_embedding = nn.Embedding(source_vocab_size, embedding_dim)
        self.target_embedding = nn.Embedding(target_vocab_size, embedding_dim)
        for embedding in (self.source_embedding, self.target_embedding):
            nn.init.normal_(embedding.weight, std=0.5)
        self.dropout, sizes = Dropout(dropout), (embedding_dim, num_heads, dropout)
        self.encoder = nn.ModuleList(Block(*sizes, is_decoder=False) for _ in range(num_encoder_layers))
        self.encoder_norm = nn.LayerNorm(embedding_dim)
        self.source_key_value = Heads(embedding_dim, num_heads, 2 * num_decoder_layers)
        self.decoder = nn.ModuleList(Block(*sizes, is_decoder=True) for _ in range(num_decoder_layers))
        self.decoder_norm = nn.LayerNorm(embedding_dim)
        self.output = nn.Linear(embedding_dim, target_vocab_size)

    def named_axes(self) -> Axes:
        sides = {f"{side}_embedding.weight": Axis(f"{side}_tokens") for side in ("source", "target")}
        return sides | class_axes("output", "target_tokens")

    def forward(self, source: Tensor, written: Tensor) -> Tensor:
        """From two of (batch, time) to the logits of the token after each written one."""
        return self.decode(written, self.encode(source), None)

    def continuation(self, prompts: Prompts) -> "Seq2SeqContinuation":
        return Seq2SeqContinuation(self, padded(prompts).to(self.output.weight.device))

    def encode(self, source: Tensor) -> list[Source]:
        mask = (source != PADDING)[:, None, None]
        hidden = self._placed(self.source_embedding(source), torch.arange(source.shape[1], device=source.device))
        for block in self.encoder:
            hidden = block(hidden, mask)
        parts = self.source_key_value(self.encoder_norm(hidden))
        return [Source(key, value, mask) for key, value in zip(parts[::2], parts[1::2], strict=True)]

    def decode(self, written: Tensor, sources: list[Source], cache: KeyValueCache | None) -> Tensor:
        positions = cache.positions if cache else torch.arange(written.shape[1], device=written.device)
        mask = cache.mask if cache else positions <= positions[:, None]
        hidden = self._placed(self.target_embedding(written), positions)
        for block, source in zip(self.decoder, sources, strict=True):
            hidden = block(hidden, mask, source, cache)
        logits: Tensor = self.output(self.decoder_norm(hidden))
        return logits

    def _placed(self, embedded: Tensor, positions: Tensor) -> Tensor:
        width = self.output.in_features
        angles = positions[:, None] * _POSITION_BASE ** (-torch.arange(0, width, 2, device=positions.device) / width)
        placed: Tensor = self.dropout(embedded + torch.cat([angles.sin(), angles.cos()], 1))
        return placed


class Seq2SeqContinuation(KeyValueCache):
    def __init__(self, model: Seq2Seq, source: Tensor) -> None:
        self._model, self._sources = model, model.encode(source)
        super().__init__(self._decode, [[END]] * len(source), source.device)

    def advance(self, rows: list[int], tokens: list[int]) -> None:
        if rows != list(range(len(self.logits))):
            picked = torch.tensor(rows, device=self.logits.device)
            self._sources = [Source(*(part[picked] for part in source)) for source in self._sources]
        super().advance(rows, tokens)

    def _decode(self, written: Tensor, cache: KeyValueCache) -> Tensor:
        return self._model.decode(written, self._sources, cache)[:, -1]


class Block(nn.Module):
    def __init__(self, width: int, num_heads: int, dropout: float, is_decoder: bool) -> None:
        super().__init__()
        self.query_key_value = nn.Sequential(nn.LayerNorm(width), Heads(width, num_heads, 3))
        self.attention_output = nn.Linear(width, width, bias=False)
        if is_decoder:
            self.source_query = nn.Sequential(nn.LayerNorm(width), Heads(width, num_heads, 1))
            self.source_output = nn.Linear(width, width, bias=False)
        self.mlp = feed_forward(width)
        self.dropout = Dropout(dropout)

    def forward(
        self, hidden: Tensor, mask: Tensor, source: Source | None = None, cache: KeyValueCache | None = None
    ) -> Tensor:
        query, key, value = self.query_key_value(hidden)
        if cache:
            key, value = cache.extended(self, key, value)
        hidden = hidden + self.dropout(self.attention_output(_attended(query, key, value, mask)))
        if source:
            (query,) = self.source_query(hidden)
            hidden = hidden + self.dropout(self.source_output(_attended(query, *source)))
        output: Tensor = hidden + self.dropout(self.mlp(hidden))
        return output


class Heads(nn.Linear):
    """From (batch, time, width) to `count` tensors of (batch, heads, time, head_dim)."""

    def __init__(self, width: int, num_heads: int, count: int) -> None:
        super().__init__(width, count * width, bias=False)
        self.sizes = count, num_heads, width // num_heads

    def forward(self, hidden: Tensor) -> list[Tensor]:  # type: ignore[override]
        return [part.transpose(1, 2) for part in torch.unflatten(super().forward(hidden), 2, self.sizes).unbind(2)]


def _attended(query: Tensor, key: Tensor, value: Tensor, mask: Tensor) -> Tensor:
    """For short texts in bfloat16 on a CPU, the plain products are over twice as fast as torch's fused kernel."""
    if is_eager_on_cpu(query) and query.dtype is torch.bfloat16 and key.shape[2] <= _MOST_PLAIN_KEYS:
        scores = query @ key.transpose(2, 3) / math.sqrt(query.shape[3])
        attended = scores.masked_fill(~mask, -math.inf).softmax(3) @ value
    else:
        attended = functional.scaled_dot_product_attention(query, key, value, mask)
    return attended.transpose(1, 2).flatten(2)
