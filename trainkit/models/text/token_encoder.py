"""The embeddings of tokens that text models begin with."""

from typing import Annotated

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from trainkit.engine.storage.axes import Axes, Axis
from trainkit.errors import InputError
from trainkit.models.layers.cpu import Array, is_eager_on_cpu
from trainkit.models.layers.dropout import Rate
from trainkit.models.layers.row_sums import Entries, Term, row_sums
from trainkit.registry import InitialValues
from trainkit.signature import Count, about

EmbeddingDim = Annotated[Count, about("numbers per token; with data.vectors, as many as they have")]
WordDropout = Annotated[Rate, about("the share of words that training takes for unknown")]
StartingVectors = Annotated[Tensor | None, InitialValues]

_UNKNOWN = 1
_LEAST_REPEATING = 2**12  # fewer tokens repeat too seldom for it to pay


def token_embedding(vocab_size: int, embedding_dim: int, vectors: Tensor | None, std: float) -> nn.Embedding:
    """Number 0 is padding. A token without a vector starts as noise: of `std`, or else as large as the vectors."""
    embedding = nn.Embedding(vocab_size, embedding_dim, padding_idx=0)
    rows = embedding.weight.detach()
    # At torch's scale of 1, a rare token stays the noise that it started as.
    rows[1:].normal_(std=std)
    if vectors is not None and vectors.numel():
        if vectors.shape[1] != embedding_dim:
            problem = f"is {embedding_dim}, but data.vectors have {vectors.shape[1]} numbers each"
            raise InputError(f"{problem}; leave it out", "model.embedding_dim")
        known = ~vectors[:, 0].isnan()
        rows[1:].normal_(std=float(vectors[known].square().mean().sqrt()))
        rows[known] = vectors[known]
    return embedding


class TokenEncoder(nn.Module):
    """A token's embedding plus those of its subwords, which are all that is known of a new word.

    With fewer `num_subwords` than the data has, several share an embedding.
    """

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

    def named_axes(self) -> Axes:
        return {"embedding.weight": Axis("tokens")}

    def forward(self, tokens: Tensor, subwords: Tensor) -> Tensor:
        """From (...) and (..., subwords) to (..., width), which is zero for padding."""
        if is_eager_on_cpu(tokens):
            (places,) = tokens.flatten().numpy().nonzero()
            found = tokens.flatten().numpy()[places], subwords.flatten(0, -2).numpy()[places]
            terms = self.terms(*found, places, np.ones(len(places), np.float32))
            return row_sums(terms, tokens.numel()).view(*tokens.shape, self.subwords.shape[1])
        is_token, used = tokens != 0, (subwords != 0).to(self.subwords.dtype)
        if self.training and self.word_dropout:
            tokens = tokens.masked_fill(torch.rand(tokens.shape, device=tokens.device) < self.word_dropout, _UNKNOWN)
        weights = used * used.sum(-1, keepdim=True).clamp(min=1).rsqrt()
        sums = weights[..., None, :] @ functional.embedding(subwords % len(self.subwords), self.subwords)
        embedded: Tensor = self.embedding(tokens) * is_token[..., None] + sums[..., 0, :]
        return embedded

    def terms(self, tokens: Array, subwords: Array, sums: Array, weights: Array) -> list[Term]:
        """What adds each token's embedding, times its weight, to its sum. None of these tokens is padding."""
        if not self.embeds_once(len(tokens)):
            return self._terms(tokens, subwords, sums, weights)
        examples, places = _different(tokens, subwords)
        own = np.arange(len(examples)), np.ones(len(examples), np.float32)
        embedded = row_sums(self._terms(tokens[examples], subwords.take(examples, 0), *own), len(examples))
        return [(embedded, Entries(sums, places, weights))]

    def embeds_once(self, num_tokens: int) -> bool:
        """Whether `terms` gives a single table, with a row for each different token."""
        return not self.training and not torch.is_grad_enabled() and num_tokens >= _LEAST_REPEATING

    def _terms(self, tokens: Array, subwords: Array, sums: Array, weights: Array) -> list[Term]:
        if self.training and self.word_dropout:
            draws = torch.rand(len(tokens), dtype=torch.float32).numpy()
            tokens = np.where(draws < self.word_dropout, _UNKNOWN, tokens)
        used = np.flatnonzero(subwords != 0)
        holders, rows, size = used // subwords.shape[1], subwords.ravel()[used], len(self.subwords)
        shares = weights / np.sqrt(np.maximum(np.bincount(holders, minlength=len(tokens)), 1), dtype=np.float32)
        return [
            (self.embedding.weight, Entries(sums, tokens, weights)),
            (self.subwords, Entries(sums[holders], rows - rows // size * size, shares[holders])),  # % is not vectorized
        ]


def _different(tokens: Array, subwords: Array) -> tuple[Array, Array]:
    """A place of each different token, and each token's number among those. They are told apart by a 64-bit hash."""
    factors = np.random.default_rng(0).integers(2**63, size=subwords.shape[1])
    different, places = np.unique(subwords @ factors + tokens, return_inverse=True)
    examples = np.empty(len(different), np.int64)
    examples[places] = np.arange(len(places))
    return examples, places
