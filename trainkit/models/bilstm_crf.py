"""The tagger of Lample et al. (2016) and Ma and Hovy (2016)."""

from collections.abc import Mapping
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from trainkit.engine.options import Count, about
from trainkit.models.crf import Crf, best_paths
from trainkit.models.embedding import EmbeddingDim, token_embedding
from trainkit.models.ragged_lstm import Groups, RaggedBiLstm
from trainkit.registry import register

Rate = Annotated[float, Field(ge=0, lt=1)]

_UNKNOWN = 1
_CHARACTER_DIM, _FEATURE_DIM = 24, 32
_FORBIDDEN = -1e4  # finite, so that a sentence with no valid path still gets its best one
_HASH_FACTOR = 0x5851F42D4C957F2D


@register("model", "bilstm_crf")
class BiLstmCrf(nn.Module):
    """A BiLSTM over words, their characters and their features, under a CRF or a softmax."""

    def __init__(
        self,
        vocab_size: Count,
        num_characters: Count,
        feature_sizes: list[Count],
        num_tags: Count,
        num_classes: Count,
        allowed_transitions: list[list[bool]] | None = None,
        vectors: Tensor | None = None,
        embedding_dim: EmbeddingDim = 64,
        num_filters: Annotated[Count, about("of the convolution over a token's characters")] = 96,
        kernel_size: Annotated[Count, Field(le=16), about("in characters")] = 4,
        hidden_size: Annotated[Count, about("in each direction")] = 128,
        num_layers: Count = 1,
        head: Annotated[Literal["crf", "softmax"], about("softmax scores each token alone")] = "crf",
        constrained: Annotated[bool, about("decode only sequences that the tagging scheme allows")] = True,
        dropout: Annotated[Rate, about("before and after each layer")] = 0.35,
        word_dropout: Annotated[Rate, about("the share of words that training takes for unknown")] = 0.2,
    ) -> None:
        super().__init__()
        self.embedding = token_embedding(vocab_size, embedding_dim, vectors, std=0.1)
        self.characters = CharacterCnn(num_characters, num_filters, kernel_size)
        self.features = nn.ModuleList(nn.Embedding(size, _FEATURE_DIM) for size in feature_sizes)
        for parameter in self.features.parameters():
            nn.init.normal_(parameter, std=0.5)
        widths = [embedding_dim + num_filters + _FEATURE_DIM * len(feature_sizes), *[2 * hidden_size] * num_layers]
        self.layers = nn.ModuleList(RaggedBiLstm(width, hidden_size) for width in widths[:-1])
        self.output = nn.Linear(widths[-1], num_tags)
        self.crf = Crf(num_tags) if head == "crf" else None
        self.penalties: Tensor | None
        penalties = _FORBIDDEN * ~torch.tensor(allowed_transitions) if constrained and allowed_transitions else None
        self.register_buffer("penalties", penalties, persistent=False)
        self.num_classes, self.dropout, self.word_dropout = num_classes, dropout, word_dropout

    def forward(self, tokens: Tensor, characters: Tensor, features: Tensor) -> dict[str, Tensor]:
        """From (batch, time), (batch, time, width) and (batch, time, features), padded at the end with 0.

        In eval mode the highest of a token's `logits` is its tag on the best path. Training does not pay for that.
        """
        lengths = (tokens != 0).sum(1).clamp(min=1)
        present = torch.arange(tokens.shape[1], device=tokens.device) < lengths[:, None]
        parts = [self.embedding(self._forget(tokens[present], self.word_dropout)), self.characters(characters[present])]
        columns = self._forget(features[present], self.word_dropout / 6).unbind(1)  # so that one may be absent
        parts += [embedding(column) for embedding, column in zip(self.features, columns, strict=True)]
        hidden, groups = self._drop(torch.cat(parts, 1)), Groups(lengths)  # (tokens, width)
        for layer in self.layers:
            hidden = self._drop(layer(hidden, groups))
        scores = self.output(hidden).to(self.output.weight.dtype)
        emissions = scores.new_zeros(*tokens.shape, scores.shape[1]).masked_scatter(present[..., None], scores)
        lowest = torch.finfo(emissions.dtype).min
        logits = emissions if self.training else self._decided(emissions, lengths, lowest)
        logits = functional.pad(logits, (0, self.num_classes - logits.shape[2]), value=lowest)
        return {"emissions": emissions, "logits": logits}

    def loss(self, output: Mapping[str, Tensor], target: Tensor) -> tuple[Tensor, Tensor]:
        """The negative log-likelihood and the number of tokens, of the sentences whose tags are all known."""
        emissions = output["emissions"]
        counted = (target >= 0) & (target < emissions.shape[2]).all(1, keepdim=True)
        if self.crf is None:
            target = target.masked_fill(~counted, -100).flatten()
            return functional.cross_entropy(emissions.flatten(0, 1), target, reduction="sum"), counted.sum()
        lengths = counted.sum(1)
        likelihoods = self.crf.log_likelihood(emissions, target * counted, lengths.clamp(min=1))
        return -(likelihoods * (lengths > 0)).sum(), lengths.sum()

    def _decided(self, emissions: Tensor, lengths: Tensor, lowest: float) -> Tensor:
        learnt = None if self.crf is None else self.crf.transitions
        terms = [term for term in (learnt, self.penalties) if term is not None]
        if not terms:
            return emissions
        paths = best_paths(emissions, torch.stack(terms).sum(0), lengths)
        return emissions.masked_fill(functional.one_hot(paths, emissions.shape[2]) == 0, lowest)

    def _forget(self, numbers: Tensor, rate: float) -> Tensor:
        if not self.training or not rate:
            return numbers
        return numbers.masked_fill(torch.rand(numbers.shape, device=numbers.device) < rate, _UNKNOWN)

    def _drop(self, values: Tensor) -> Tensor:
        """As torch's dropout, whose Bernoulli sampler takes twice as long on a CPU."""
        if not self.training or not self.dropout:
            return values
        return values * torch.rand_like(values).ge_(self.dropout).div_(1 - self.dropout)


class CharacterCnn(nn.Module):
    """Every spelling has the same width, so none depends on the others in its batch."""

    def __init__(self, num_characters: int, num_filters: int, kernel_size: int) -> None:
        super().__init__()
        self.kernel_size = kernel_size
        self.embedding = nn.Embedding(num_characters, _CHARACTER_DIM, padding_idx=0)
        self.convolution = nn.Linear(kernel_size * _CHARACTER_DIM, num_filters)  # Conv1d prepares anew for each size

    def forward(self, characters: Tensor) -> Tensor:
        """From (tokens, width) to (tokens, filters). Half of a batch's tokens are repeats, and are encoded once."""
        factors = torch.full_like(characters[0], _HASH_FACTOR).cumprod(0)  # unique(dim=0) is slower than the CNN
        keys, inverse = (characters * factors).sum(1).unique(return_inverse=True)
        distinct = characters.new_empty(len(keys), characters.shape[1]).index_copy_(0, inverse, characters)
        windows: Tensor = self.convolution(self.embedding(distinct.unfold(1, self.kernel_size, 1)).flatten(2))
        return windows.max(1).values.index_select(0, inverse)
