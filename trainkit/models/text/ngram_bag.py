"""A bag of n-grams, in the manner of fastText (Joulin et al. 2017)."""

from collections.abc import Sequence
from typing import Annotated, TypeVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from trainkit.engine.storage.axes import Axes, Axis, class_axes
from trainkit.models.layers.cpu import Array, is_eager_on_cpu
from trainkit.models.layers.dropout import Rate, dropout
from trainkit.models.layers.row_sums import Entries, row_sums
from trainkit.models.text.token_encoder import EmbeddingDim, StartingVectors, TokenEncoder
from trainkit.registry import register
from trainkit.signature import Count, about

Numbers = TypeVar("Numbers", Tensor, Array)

_PRIME, _FACTOR = 2**31 - 1, 1_000_003
_MOST_RUN_WEIGHTS = 2**22  # an optimizer visits all of them at each step


class Bag(nn.Module):
    """A sum is divided by the root of the length: a mean would make a long text less certain than a short one.

    A run is hashed from its tokens' numbers. The tokens that later runs added go by their `stand_ins`, so that no run
    of a trained model moves to another bucket.
    """

    def __init__(
        self,
        encoder: TokenEncoder,
        output: nn.Module,
        num_buckets: int,
        ngrams: int,
        dropout: float,
        stand_ins: Sequence[int],
        gain: float = 1,
    ) -> None:
        super().__init__()
        width = encoder.embedding.embedding_dim
        self.encoder, self.ngrams, self.dropout, self.gain = encoder, ngrams, dropout, gain
        self.runs = nn.Parameter(torch.zeros(num_buckets if ngrams > 1 else 0, width))
        self.output = output
        self.hashed_as: Tensor | None
        numbers = [*range(encoder.embedding.num_embeddings - len(stand_ins)), *stand_ins]
        self.register_buffer("hashed_as", torch.tensor(numbers) if stand_ins else None, persistent=False)

    def named_axes(self) -> Axes:
        if isinstance(self.output, nn.Linear):
            return class_axes("output")
        return dict.fromkeys(["encoder.embedding.weight", "encoder.subwords", "runs"], Axis("labels", 1, new="mean"))

    def forward(self, tokens: Tensor, subwords: Tensor) -> Tensor:
        """From (batch, time) and (batch, time, subwords), padded at the end with 0, to logits (batch, classes)."""
        logits: Tensor = self.output((self._sparse if is_eager_on_cpu(tokens) else self._padded)(tokens, subwords))
        return logits

    def _padded(self, tokens: Tensor, subwords: Tensor) -> Tensor:
        features: Tensor = self.encoder(tokens, subwords)
        for runs in self._runs(functional.pad(self._hashed(tokens), (self.ngrams - 1, 0))):
            features = features + functional.embedding(runs, self.runs)
        present = (tokens != 0).to(features.dtype)
        weights = dropout(present, self.dropout, self.training) * present.sum(1, keepdim=True).clamp(min=1).rsqrt()
        return (features * weights[..., None]).sum(1) * self.gain

    def _sparse(self, tokens: Tensor, subwords: Tensor) -> Tensor:
        numbers = tokens.numpy()
        owners, _ = places = numbers.nonzero()
        weights = self.gain / np.sqrt(np.bincount(owners)[owners], dtype=np.float32)
        weights = dropout(torch.from_numpy(weights), self.dropout, self.training).numpy()
        terms = self.encoder.terms(numbers[places], subwords.numpy()[places], owners, weights)
        hashed = numbers if self.hashed_as is None else self._hashed(tokens).numpy()
        if runs := self._runs(np.concatenate([np.zeros((len(numbers), self.ngrams - 1), int), hashed], 1)):
            rows = np.array([one[places] for one in runs]).T.ravel()
            terms.append((self.runs, Entries(owners.repeat(len(runs)), rows, weights.repeat(len(runs)))))
        return row_sums(terms, len(numbers))

    def _hashed(self, tokens: Tensor) -> Tensor:
        return tokens if self.hashed_as is None else self.hashed_as[tokens]

    def _runs(self, tokens: Numbers) -> list[Numbers]:
        """For each length, the bucket of the run that ends at each token. `ngrams - 1` zeros precede the tokens."""
        keys, runs = tokens, []
        for before in range(1, self.ngrams):
            keys = ((keys[:, :-1] + 1) * _FACTOR + tokens[:, before:]) % _PRIME
            runs.append(keys[:, self.ngrams - 1 - before :] % len(self.runs))
        return runs


def fitting_buckets(wanted: int, width: int) -> int:
    return min(wanted, _MOST_RUN_WEIGHTS // width)


@register("model", "ngram_bag")
class NgramBag(Bag):
    """A linear layer over the summed embeddings of a text's words, subwords and runs of words."""

    tokens_at_once = 2**15  # in a batch of `predict`

    def __init__(
        self,
        vocab_size: Count,
        num_subwords: Count,
        num_classes: Count,
        embedding_dim: EmbeddingDim = 32,
        ngrams: Annotated[int, Field(ge=1, le=8), about("the longest run of tokens that is a feature")] = 3,
        dropout: Annotated[Rate, about("the share of tokens that training leaves out")] = 0.1,
        vectors: StartingVectors = None,
        stand_ins: Sequence[int] = (),
    ) -> None:
        encoder = TokenEncoder(vocab_size, num_subwords, embedding_dim, 0, vectors)
        num_buckets = fitting_buckets(16 * (vocab_size - len(stand_ins)), embedding_dim)
        super().__init__(encoder, nn.Linear(embedding_dim, num_classes), num_buckets, ngrams, dropout, stand_ins)
