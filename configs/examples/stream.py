"""A model that returns a dict with its own loss, on an iterable dataset."""

import itertools
import random
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import IterableDataset


class Counting(IterableDataset):
    """Sequences that count up in random strides, such as 3 5 7 9. Endless unless `size` is given."""

    vocab_size = 21  # 0 pads

    def __init__(self, seed: int, size: int | None = None) -> None:
        self.seed, self.size, self.position = seed, size, 0

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        for index in itertools.islice(itertools.count(), self.position, self.size):
            draw = random.Random(f"{self.seed} {index}")
            start, stride, length = draw.randrange(20), draw.randint(1, 5), draw.randint(4, 16)
            self.position = index + 1
            yield {"tokens": (start + stride * torch.arange(length)) % 20 + 1}
        self.position = 0

    def state_dict(self) -> dict[str, int]:
        return {"position": self.position}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self.position = state["position"]


def pad(samples: list[dict[str, Tensor]]) -> dict[str, Tensor]:
    return {"tokens": pad_sequence([sample["tokens"] for sample in samples], batch_first=True)}


class NextToken(nn.Module):
    def __init__(self, vocab_size: int, width: int = 64) -> None:
        super().__init__()
        self.embedding, self.head = nn.Embedding(vocab_size, width), nn.Linear(width, vocab_size)
        self.rnn = nn.GRU(width, width, batch_first=True)

    def forward(self, tokens: Tensor) -> dict[str, Any]:
        logits, following = self.head(self.rnn(self.embedding(tokens[:, :-1]))[0]), tokens[:, 1:]
        total = nn.functional.cross_entropy(logits.transpose(1, 2), following, ignore_index=0, reduction="sum")
        # With its count, the loss is a mean over tokens however the batches are cut.
        return {"logits": logits, "loss": (total, (following != 0).sum())}
