"""The table of token embeddings that text models begin with."""

from typing import Annotated

from torch import Tensor, nn

from trainkit.errors import InputError
from trainkit.signature import Count, about

EmbeddingDim = Annotated[Count, about("numbers per token; with data.vectors, as many as they have")]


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
