"""What the contestants of a race are all given. A batch is `(*inputs, target)`."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset, default_collate

Batch = tuple[Tensor, ...]

_BATCHES_AT_ONCE = 32


@dataclass
class Work:
    model: nn.Module
    loss: Callable[[Any, Tensor], Tensor]
    train: Any
    dev: Any
    batch_size: int
    steps: int  # of one round
    num_laps: int
    device: str
    tally: Callable[[Any, Tensor], tuple[float, float]] | None = None  # without one, the score is the loss
    validates: bool = False  # after each round
    collate: Callable[[list[Any]], Any] = default_collate
    augment: Callable[..., Batch] | None = None
    adamw: dict[str, Any] = field(default_factory=dict)  # without options, plain Adam
    decay: str | None = None  # cosine or linear
    warmup: float = 0.05
    clip: float | None = None
    bf16: bool = False
    shuffle: bool = True

    def optimizer(self, tuned: bool) -> torch.optim.Optimizer:
        self.model.to(self.device)
        kind = torch.optim.AdamW if self.adamw else torch.optim.Adam
        return kind(self.model.parameters(), **self.adamw, **({"fused": True} if tuned else {}))

    def scheduler(self, optimizer: torch.optim.Optimizer) -> Any:
        total = self.steps * self.num_laps
        rise = math.ceil(self.warmup * total)

        def factor(step: int) -> float:
            if step < rise:
                return (step + 1) / rise
            done = (step - rise) / (total - rise)
            return (1 + math.cos(math.pi * done)) / 2 if self.decay == "cosine" else 1 - done

        return torch.optim.lr_scheduler.LambdaLR(optimizer, factor) if self.decay else None

    def loader(self, tuned: bool) -> Any:
        """Each pass over it is one round."""
        if tuned and isinstance(self.train, TensorDataset):
            loader: Any = Sliced([tensor.to(self.device) for tensor in self.train.tensors], self)
        else:
            loader = DataLoader(self.train, self.batch_size, self.shuffle, collate_fn=self.collate)
        return loader if len(loader) == self.steps and not self.augment else Rounds(loader, self)

    def dev_loader(self) -> DataLoader[Any]:
        return DataLoader(self.dev, self.batch_size, collate_fn=self.collate)

    def batch_loss(self, batch: Batch) -> Tensor:
        return self.loss(self.model(*batch[:-1]), batch[-1])

    def batch_tally(self, batch: Batch) -> tuple[float, float]:
        if self.tally:
            return self.tally(self.model(*batch[:-1]), batch[-1])
        return float(self.batch_loss(batch)) * len(batch[-1]), len(batch[-1])

    @torch.no_grad()
    def score(self, weights: dict[str, Any] | None = None) -> float:
        if weights:
            self.model.load_state_dict(weights)
        self.model.to(self.device).eval()
        tallies = [self.batch_tally(tuple(part.to(self.device) for part in batch)) for batch in self.dev_loader()]
        self.model.train()
        return share(tallies)


def share(tallies: Iterable[tuple[float, float]]) -> float:
    numerator, denominator = map(sum, zip(*tallies, strict=True))
    return numerator / denominator


class Sliced:
    """Gathers many batches at once, so that each is a view."""

    def __init__(self, tensors: list[Tensor], work: Work) -> None:
        self.tensors, self.batch_size, self.shuffle = tensors, work.batch_size, work.shuffle

    def __len__(self) -> int:
        return math.ceil(len(self.tensors[0]) / self.batch_size)

    def __iter__(self) -> Iterator[Batch]:
        order = (torch.randperm if self.shuffle else torch.arange)(len(self.tensors[0]), device=self.tensors[0].device)
        for chunk in order.split(_BATCHES_AT_ONCE * self.batch_size):
            yield from zip(*(one.index_select(0, chunk).split(self.batch_size) for one in self.tensors), strict=True)


class Rounds:
    """Deals a loader's epochs out in rounds of another length."""

    def __init__(self, loader: Iterable[Batch], work: Work) -> None:
        batches = itertools.chain.from_iterable(itertools.repeat(loader))
        self.batches, self.steps = itertools.starmap(work.augment, batches) if work.augment else batches, work.steps

    def __len__(self) -> int:
        return self.steps

    def __iter__(self) -> Iterator[Batch]:
        return itertools.islice(self.batches, self.steps)
