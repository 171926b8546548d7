"""The tokens of a batch end to end, since half of a padded batch is padding."""

import torch
from torch import Tensor

from trainkit.models.layers.cpu import is_eager_on_cpu


class PackedTokens:
    """Where each text lies. An empty one has a place too."""

    def __init__(self, tokens: Tensor) -> None:
        self.lengths = (tokens != 0).sum(1).clamp(min=1)
        self.present = torch.arange(tokens.shape[1], device=tokens.device) < self.lengths[:, None]
        self.owners, self.positions = self.present.nonzero().unbind(1)
        self._places = self.owners * tokens.shape[1] + self.positions

    def pack(self, padded: Tensor) -> Tensor:
        """From (batch, time, ...) to (places, ...)."""
        return padded.flatten(0, 1).index_select(0, self._places)

    def pad(self, values: Tensor) -> Tensor:
        """From (places, width) to (batch, time, width)."""
        padded = values.new_zeros(self.present.numel(), values.shape[1]).index_copy(0, self._places, values)
        return padded.view(*self.present.shape, -1)

    def sum(self, values: Tensor) -> Tensor:
        """From (places, width) to (batch, width)."""
        return values.new_zeros(self.lengths.shape[0], values.shape[1]).index_add(0, self.owners, values)

    def mean(self, values: Tensor) -> Tensor:
        return self.sum(values) / self.lengths[:, None]

    def max(self, values: Tensor) -> Tensor:
        """At least 0, as if after a ReLU."""
        zeros = values.new_zeros(self.lengths.shape[0], values.shape[1])
        return zeros.scatter_reduce(0, self.owners[:, None].expand_as(values), values, "amax")


class PaddedTokens(PackedTokens):
    """Padding has places too, so that no shape depends on values."""

    def __init__(self, tokens: Tensor) -> None:
        self.lengths = (tokens != 0).sum(1).clamp(min=1)
        self.present = torch.arange(tokens.shape[1], device=tokens.device) < self.lengths[:, None]

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1)

    def pad(self, values: Tensor) -> Tensor:
        return torch.unflatten(values, 0, self.present.shape) * self.present[..., None]

    def sum(self, values: Tensor) -> Tensor:
        return self.pad(values).sum(1)

    def max(self, values: Tensor) -> Tensor:
        return self.pad(values).amax(1).relu()


def spans_in(tokens: Tensor) -> PackedTokens:
    return (PackedTokens if is_eager_on_cpu(tokens) else PaddedTokens)(tokens)
