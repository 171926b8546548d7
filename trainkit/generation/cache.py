"""The keys and values that a transformer keeps of the tokens that it has read."""

from collections.abc import Callable
from itertools import chain

import torch
from torch import Tensor

from trainkit.generation.continuation import Prompts


def padded_left(prompts: Prompts, device: torch.device) -> tuple[Tensor, Tensor]:
    """So that all end in one place. The tokens and which of them are real, each of (rows, time)."""
    width = max(map(len, prompts))
    tokens = torch.tensor([[*[0] * (width - len(prompt)), *prompt] for prompt in prompts], device=device)
    starts = torch.tensor([width - len(prompt) for prompt in prompts], device=device)
    return tokens, torch.arange(width, device=device) >= starts[:, None]


class GrowingTensor:
    """Of (rows, heads, time, head_dim). It keeps room for later times, so that a new token copies no earlier one."""

    def __init__(self, first: Tensor) -> None:
        self._room, self._length = first, first.shape[2]

    def extended(self, new: Tensor) -> Tensor:
        start, self._length = self._length, self._length + new.shape[2]
        if self._room.shape[2] < self._length:
            held = self._room[:, :, :start]
            self._room = held.new_empty(*held.shape[:2], self._length + self._length // 2, held.shape[3])
            self._room[:, :, :start] = held
        self._room[:, :, start : self._length] = new
        return self._room[:, :, : self._length]

    def keep_rows(self, rows: Tensor) -> Tensor:
        self._room = self._room[:, :, : self._length + 1].index_select(0, rows)  # a beam search asks at every token
        return self._room[:, :, : self._length]


class KeyValueCache:
    """A continuation, for a `read(tokens, cache)` that gives the logits after the last of the tokens.

    Inside `read`, the tokens are at `positions`, and each attention layer calls `extended` and attends under `mask`.
    `history` has every token so far, these too, with -1 for padding.
    """

    def __init__(self, read: Callable[[Tensor, "KeyValueCache"], Tensor], prompts: Prompts, device: torch.device):
        self._read = read
        self._stored: dict[object, tuple[GrowingTensor, GrowingTensor]] = {}  # by layer
        tokens, is_real = padded_left(prompts, device)
        self.history = tokens.where(is_real, -1)
        self._take(tokens)

    def advance(self, rows: list[int], tokens: list[int]) -> None:
        if rows != list(range(len(self.history))):
            kept = self.history.new_tensor(rows)
            self.history = self.history[kept]
            for stored in chain.from_iterable(self._stored.values()):
                stored.keep_rows(kept)
        new = torch.tensor(tokens, device=self.history.device)[:, None]
        self.history = torch.cat([self.history, new], 1)
        self._take(new)

    def extended(self, layer: object, key: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
        """All of a layer's keys and values, with these as the last. Each is of (rows, heads, time, head_dim)."""
        if layer not in self._stored:
            self._stored[layer] = GrowingTensor(key), GrowingTensor(value)
            return key, value
        keys, values = self._stored[layer]
        return keys.extended(key), values.extended(value)

    def _take(self, tokens: Tensor) -> None:
        places = torch.arange(self.history.shape[1], device=tokens.device)
        self.positions = places[-tokens.shape[1] :]
        is_earlier = (self.history >= 0)[:, None, None] & (places < self.positions[:, None])
        self.mask = is_earlier | (places == self.positions[:, None])  # padding sees itself, as nothing would be NaN
        self.logits = self._read(tokens, self)
