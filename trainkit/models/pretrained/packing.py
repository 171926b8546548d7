"""Lays sequences into a few rows, as trees in which a start that several share stands once."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile

import torch
from torch import Tensor

from trainkit.engine.devices.transfers import to_device

_ROW = 512  # tokens; attention is paid for each two in a row, whether they see each other or not


@dataclass
class _Row:
    """A tree in depth-first order, so that the tokens which see one are those from it up to its `end`."""

    tokens: list[int] = field(default_factory=list)
    positions: list[int] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)

    def add(self, sequence: Sequence[int], shared: list[int]) -> list[int]:
        """The places of its tokens, the first of which are there already."""
        places = shared + list(range(len(self.tokens), len(self.tokens) + len(sequence) - len(shared)))
        self.tokens += sequence[len(shared) :]
        self.positions += range(len(shared), len(sequence))
        self.ends += [0] * (len(sequence) - len(shared))
        for place in places:
            self.ends[place] = len(self.tokens)
        return places


def pack(sequences: Sequence[list[int]], device: torch.device) -> tuple[dict[str, Tensor], list[list[int]]]:
    """The inputs for a decoder of transformers, and where each sequence's tokens are in its flattened output."""
    order = sorted(range(len(sequences)), key=sequences.__getitem__)
    ordered = [sequences[index] for index in order]
    shared = [0, *map(_shared_length, ordered, ordered[1:])]
    total = sum(map(len, ordered)) - sum(shared)
    share = total / -(-total // max(_ROW, 3 * max(map(len, ordered)) // 2))
    rows, found, path, done = [_Row()], {}, list[int](), 0
    for index, sequence, common in zip(order, ordered, shared, strict=True):
        if path and done + (len(sequence) - common) / 2 > share * len(rows):
            rows.append(_Row())
            path = []
        path = rows[-1].add(sequence, path[:common])
        found[index], done = (len(rows) - 1, path), done + len(sequence) - common
    width = max(len(row.tokens) for row in rows)
    parts = [[part + [0] * (width - len(part)) for part in (row.tokens, row.positions, row.ends)] for row in rows]
    tokens, positions, ends = to_device(device, torch.tensor(parts)).unbind(1)
    inputs = {"input_ids": tokens.contiguous()}
    if len(rows) < len(sequences):
        reader = torch.arange(width, device=device)[:, None]
        sees = (reader == reader.T) | ((reader > reader.T) & (reader < ends[:, None, None]))
        inputs |= {"position_ids": positions, "attention_mask": torch.where(sees, 0.0, torch.finfo(torch.float32).min)}
    return inputs, [[row * width + place for place in path] for _, (row, path) in sorted(found.items())]


def _shared_length(first: list[int], second: list[int]) -> int:
    return sum(takewhile(bool, map(int.__eq__, first, second)))
