"""A vector for each text and each image in a row, and the way from these into an ensemble."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from trainkit.engine.storage.axes import Axes, Axis
from trainkit.models.image.networks import ImageCnn
from trainkit.models.pretrained import pretrained
from trainkit.models.table.member_linear import GAIN, MemberLinear
from trainkit.models.text.ngram_bag import Bag, fitting_buckets
from trainkit.models.text.token_encoder import TokenEncoder

Described = Mapping[str, Any]
Weights = Callable[..., Any] | None

_SIZE = 16
_TOKEN_DROPOUT = 0.4
_WORD_PACE, _NETWORK_PACE = 0.5, 0.1  # at the rate that suits numbers, words are overfitted within two epochs


class Embedded(nn.Module):
    """The vectors join the first layer of each network. They also add to every vote, so that the forest has them too.

    Both ways start at zero, so that a later run can add such a column and begin with the same predictions.
    """

    def __init__(self, kind: str, described: Described, encoder: nn.Module, members: int, width: int, outputs: int):
        super().__init__()
        self.kind, self.encoder = kind, encoder
        inputs = described["count"] * (_SIZE + 1)
        self.to_networks = MemberLinear(members, inputs, width, scale=0)
        self.to_votes = nn.Parameter(torch.zeros(outputs, inputs))

    def named_axes(self) -> Axes:
        columns = [Axis(f"{self.kind}_columns", dim=dim, each=_SIZE + 1, new="zeros") for dim in (1, 2)]
        return {"to_votes": [Axis("labels", new="mean"), columns[0]], "to_networks.weight": columns[1]}

    def forward(self, cells: Tensor, is_present: Tensor) -> tuple[Tensor, Tensor]:
        """For the networks, (members, width, batch), and for the votes, (outputs, batch)."""
        is_present = is_present.to(self.to_votes.dtype)[:, :, None]
        vectors = self.encoder(cells.flatten(0, 1)).unflatten(0, (-1, cells.shape[1]))
        vectors = torch.cat([vectors * is_present, 1 - is_present], 2).flatten(1).T
        for_each_network = vectors.expand(len(self.to_networks.weight), -1, -1)
        return _NETWORK_PACE * self.to_networks(for_each_network), GAIN * self.to_votes @ vectors


class _Words(Bag):
    def __init__(self, vocab_size: int, stand_ins: list[int]) -> None:
        num_buckets = fitting_buckets(8 * (vocab_size - len(stand_ins)), _SIZE)
        super().__init__(
            TokenEncoder(vocab_size, 1, _SIZE, 0, None),
            nn.Identity(),
            num_buckets,
            2,
            _TOKEN_DROPOUT,
            stand_ins,
            _WORD_PACE,
        )
        self.encoder.subwords.requires_grad_(False)  # a cell is read without subwords

    def named_axes(self) -> Axes:
        return {}

    def forward(self, tokens: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(tokens, torch.zeros_like(tokens)[..., None])


class _PretrainedText(nn.Module):
    def __init__(self, described: Described, weights: Weights) -> None:
        super().__init__()
        self.pretrained, self.padding = _network(described, weights), described["pretrained"]["config"]["pad_token_id"]

    def forward(self, tokens: Tensor) -> Tensor:
        """An empty text attends to its first place, since attention over nothing is NaN."""
        mask = (tokens != 0) | (torch.arange(tokens.shape[1], device=tokens.device) == 0)
        vectors: Tensor = self.pretrained((tokens - 1).where(tokens != 0, self.padding), mask.long())
        return vectors


class Pixels(nn.Module):
    def __init__(self, described: Described, weights: Weights) -> None:
        super().__init__()
        self.scaling = nn.Buffer(
            torch.tensor([described["mean"], described["std"]])[:, :, None, None], persistent=False
        )
        self.key = "pretrained" if "pretrained" in described else "cnn"
        network = _network(described, weights) if "pretrained" in described else _Cnn(described["shape"], _SIZE)
        self.add_module(self.key, network)

    def forward(self, images: Tensor) -> Tensor:
        vectors: Tensor = self.get_submodule(self.key)((images - self.scaling[0]) / self.scaling[1])
        return vectors


class _Cnn(ImageCnn):
    def named_axes(self) -> Axes:
        """Its outputs are no labels."""
        return {}


def text_encoder(described: Described, weights: Weights) -> nn.Module:
    if "pretrained" in described:
        return _PretrainedText(described, weights)
    return _Words(described["vocab_size"], described["stand_ins"])


def pretrained_groups(facts: Mapping[str, Any]) -> list[dict[str, Any]]:
    """For the optimizer: a pretrained encoder learns at its own small rate."""
    kinds = {kind: facts.get(f"{kind}_columns") or {} for kind in ("text", "image")}
    return [
        {"params": f"{kind}s.encoder.pretrained.*", "lr": described["rate"], "weight_decay": 0.01}
        for kind, described in kinds.items()
        if "pretrained" in described
    ]


def _network(described: Described, weights: Weights) -> nn.Module:
    """A classifier whose scores are the vector."""
    parts = {"pretrained_config": described["pretrained"], "pretrained_weights": weights}
    network = pretrained("", lora=described["lora"], labels=list(map(str, range(_SIZE))), **parts)
    vars(network)["classes"] = None  # its outputs are no labels
    return network
