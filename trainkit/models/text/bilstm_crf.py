"""The tagger of Lample et al. (2016) and Ma and Hovy (2016)."""

from collections.abc import Mapping
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from trainkit.engine.storage.axes import Axes, Axis, class_axes
from trainkit.models.layers.character_cnn import CharacterCnn
from trainkit.models.layers.crf import Crf, best_paths, marginals
from trainkit.models.layers.dropout import Dropout, Rate
from trainkit.models.layers.packed_tokens import PackedTokens, spans_in
from trainkit.models.layers.ragged_lstm import RaggedBiLstm
from trainkit.models.text.token_encoder import EmbeddingDim, StartingVectors, WordDropout, token_embedding
from trainkit.registry import register
from trainkit.signature import Count, about

_UNKNOWN = 1
_FEATURE_DIM = 32
_FORBIDDEN = -1e4  # finite, so that a sentence with no valid path still gets its best one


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
        vectors: StartingVectors = None,
        embedding_dim: EmbeddingDim = 64,
        num_filters: Annotated[Count, about("of the convolution over a token's characters")] = 96,
        kernel_size: Annotated[Count, Field(le=16), about("in characters")] = 4,
        hidden_size: Annotated[Count, about("in each direction")] = 128,
        num_layers: Count = 1,
        head: Annotated[Literal["crf", "softmax"], about("softmax scores each token alone")] = "crf",
        constrained: Annotated[bool, about("decode only sequences that the tagging scheme allows")] = True,
        dropout: Annotated[Rate, about("before and after each layer")] = 0.35,
        word_dropout: WordDropout = 0.2,
    ) -> None:
        super().__init__()
        self.embedding = token_embedding(vocab_size, embedding_dim, vectors, std=0.1)
        self.characters = CharacterCnn(num_characters, num_filters, kernel_size)
        # The first feature is the token's shape. Added to the spelling, it does not widen the LSTM's input.
        self.shapes = token_embedding(feature_sizes[0], num_filters, None, std=0.3)
        self.features = nn.ModuleList(nn.Embedding(size, _FEATURE_DIM) for size in feature_sizes[1:])
        for parameter in self.features.parameters():
            nn.init.normal_(parameter, std=0.5)
        widths = [embedding_dim + num_filters + _FEATURE_DIM * len(self.features), *[2 * hidden_size] * num_layers]
        self.layers = nn.ModuleList(RaggedBiLstm(width, hidden_size) for width in widths[:-1])
        self.output = nn.Linear(widths[-1], num_tags)
        self.crf = Crf(num_tags) if head == "crf" else None
        self.penalties: Tensor | None
        penalties = _FORBIDDEN * ~torch.tensor(allowed_transitions) if constrained and allowed_transitions else None
        self.register_buffer("penalties", penalties, persistent=False)
        self.num_classes, self.dropout, self.word_dropout = num_classes, Dropout(dropout), word_dropout

    def named_axes(self) -> Axes:
        start = self.embedding.embedding_dim + self.shapes.embedding_dim
        inputs = Axis("features", dim=1, each=_FEATURE_DIM, start=start, new="zeros")
        moves = [Axis("tags", dim, new="mean") for dim in (0, 1)]
        return {
            "embedding.weight": Axis("tokens"),
            "characters.embedding.weight": Axis("characters"),
            "shapes.weight": Axis("shapes"),
            "features": Axis("features"),
            **{f"features.{place}.weight": Axis("features", member=place) for place in range(len(self.features))},
            **{f"layers.0.{direction}.weight_ih_l0": inputs for direction in ("ahead", "back")},
            **class_axes("output", "tags"),
            **({} if self.crf is None else {"crf.transitions": moves}),
        }

    def forward(self, tokens: Tensor, characters: Tensor, features: Tensor) -> dict[str, Tensor]:
        """From (batch, time), (batch, time, width) and (batch, time, features), padded at the end with 0.

        In eval mode the highest of a token's `logits` is its tag on the best path, and `marginals` are the
        probabilities of its tags. Training does not pay for those.
        """
        packed = spans_in(tokens)
        emissions = self._emissions(packed, tokens, characters, features)
        lowest = torch.finfo(emissions.dtype).min
        logits, extras = emissions, {}
        if not self.training and (transitions := self._transitions()) is not None:
            paths = best_paths(emissions, transitions, packed.lengths)
            logits = emissions.masked_fill(functional.one_hot(paths, emissions.shape[2]) == 0, lowest)
            extras["marginals"] = marginals(emissions, transitions, packed.lengths)
        logits = functional.pad(logits, (0, self.num_classes - logits.shape[2]), value=lowest)
        return {"emissions": emissions, "logits": logits, **extras}

    def forward_onnx(self, tokens: Tensor, characters: Tensor, features: Tensor) -> dict[str, Tensor]:
        """What the Viterbi algorithm takes, since its loop over time does not trace."""
        outputs = {"emissions": self._emissions(spans_in(tokens), tokens, characters, features)}
        transitions = self._transitions()
        return outputs if transitions is None else outputs | {"transitions": transitions}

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

    def _emissions(self, packed: PackedTokens, tokens: Tensor, characters: Tensor, features: Tensor) -> Tensor:
        words = self.embedding(self._forget(packed.pack(tokens), self.word_dropout))
        # Features are forgotten too, so that one may be absent.
        shapes, *columns = self._forget(packed.pack(features), self.word_dropout / 6).unbind(1)
        parts = [words, self.characters(packed.pack(characters)) + self.shapes(shapes)]
        parts += [embedding(column) for embedding, column in zip(self.features, columns, strict=True)]
        hidden = self.dropout(torch.cat(parts, 1))  # (tokens, width)
        for layer in self.layers:
            hidden = self.dropout(layer(hidden, packed))
        return packed.pad(self.output(hidden).to(self.output.weight.dtype))

    def _transitions(self) -> Tensor | None:
        learnt = None if self.crf is None else self.crf.transitions
        terms = [term for term in (learnt, self.penalties) if term is not None]
        return torch.stack(terms).sum(0) if terms else None

    def _forget(self, numbers: Tensor, rate: float) -> Tensor:
        if not self.training or not rate:
            return numbers
        return numbers.masked_fill(torch.rand(numbers.shape, device=numbers.device) < rate, _UNKNOWN)
