"""The keys and values that a transformer keeps of the tokens that it has read."""

from collections.abc import Callable

import torch
from torch import Tensor

from trainkit.generation.continuation import Prompts


def padded_left(prompts: Prompts, device: torch.device) -> tuple[Tensor, Tensor]:
    """So that all end in one place. The tokens and which of them are real, each of (rows, time)."""
    width = max(map(len, prompts))
    tokens = torch.tensor([[*[0] * (width - len(prompt)), *prompt] for prompt in prompts], device=device)
    starts = torch.tensor([width - len(prompt) for prompt in prompts], device=device)
    return tokens, torch.arange(width, device=device) >= starts[:, None]


class KeyValueCache:
    """A continuation, for a `read(tokens, cache)` that gives the logits after the last of the tokens.

    Inside `read`, the tokens are at `positions`, and each attention layer calls `extended` and attends under `mask`.
    `history` has every token so far, these too, with -1 for padding.
    """

    def __init__(self, read: Callable[[Tensor, "KeyValueCache"], Tensor], prompts: Prompts, device: torch.device):
        self._read = read
        self._stored: dict[object, Tensor] = {}  # by layer, (2, rows, heads, room, head_dim)
        tokens, is_real = padded_left(prompts, device)
        self.history = tokens.where(is_real, -1)
        self._take(tokens)

    def advance(self, rows: list[int], tokens: list[int]) -> None:
        if rows != list(range(len(self.history))):
            self.history = self.history[rows]
            self._stored = {layer: stored[:, rows] for layer, stored in self._stored.items()}
        new = torch.tensor(tokens, device=self.history.device)[:, None]
        self.history = torch.cat([self.history, new], 1)
        self._take(new)

    def extended(self, layer: object, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """All of a layer's keys and values, with these as the last. Each is of (rows, heads, time, head_dim)."""
        end, stored = self.history.shape[1], self._stored.get(layer)
        if stored is None or stored.shape[3] < end:
            larger = value.new_empty(2, *value.shape[:2], 2 * end, value.shape[3])
            if stored is not None:
                larger[:, :, :, : stored.shape[3]] = stored
            self._stored[layer] = stored = larger
        keys, values = stored[:, :, :, :end]
        keys[:, :, -key.shape[2] :], values[:, :, -key.shape[2] :] = key, value
        return keys, values

    def _take(self, tokens: Tensor) -> None:
        places = torch.arange(self.history.shape[1], device=tokens.device)
        self.positions = places[-tokens.shape[1] :]
        is_earlier = (self.history >= 0)[:, None, None] & (places < self.positions[:, None])
        self.mask = is_earlier | (places == self.positions[:, None])  # padding sees itself, as nothing would be NaN
        self.logits = self._read(tokens, self)
