"""Which samples make up each batch of an epoch. That is computed from (seed, epoch), never stored."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from trainkit.engine.batches.batch import TargetKey
from trainkit.engine.batches.datasets import class_labels
from trainkit.engine.devices.randomness import generator_for, isolated
from trainkit.engine.options import Batching
from trainkit.errors import InputError


def count_batches(num_samples: int, batch_size: int, drop_last: bool, join_last: bool) -> int:
    """With `join_last`, a last batch of one sample joins the one before: BatchNorm cannot train on one."""
    full, rest = divmod(num_samples, batch_size)
    return full if drop_last or not rest or (join_last and rest == 1 and full) else full + 1


@dataclass(frozen=True)
class BatchSampler:
    order: NDArray[np.int64]
    batch_size: int
    num_batches: int

    def indices(self, position: int) -> NDArray[np.int64]:
        end = None if position == self.num_batches - 1 else (position + 1) * self.batch_size
        return self.order[position * self.batch_size : end]


def sample_epoch(dataset: Any, batching: Batching, sampler: Any, seed: int, epoch: int, training: bool) -> BatchSampler:
    generator = generator_for(seed, "order", epoch)
    if sampler is not None:
        with isolated(seed, "sampler", epoch):
            picked = sampler.indices(dataset, epoch, generator)
            order = torch.as_tensor(picked if isinstance(picked, Tensor) else list(picked), dtype=torch.long)
        if order.dim() != 1 or not bool(((order >= 0) & (order < len(dataset))).all()):
            raise InputError(f"must give a flat list of indices from 0 to {len(dataset) - 1}", "data.sampler")
    elif batching.shuffle:
        order = torch.randperm(len(dataset), generator=generator)
    else:
        order = torch.arange(len(dataset))
    size = batching.batch_size
    num_batches = count_batches(len(order), size, batching.drop_last, join_last=training)
    if not num_batches:
        raise no_batch(len(order), size)
    return BatchSampler(order[: num_batches * size if batching.drop_last else None].cpu().numpy(), size, num_batches)


def no_batch(num_samples: int, batch_size: int) -> InputError:
    if num_samples:
        return InputError(f"leaves no batch of {batch_size} from {num_samples} samples; turn it off", "data.drop_last")
    return InputError("a dataset gave no samples", "data")


class Balanced:
    """Draws an epoch's worth of samples, with replacement, so that each class is as likely as any other."""

    def __init__(self, target: TargetKey) -> None:
        self.target = target
        self.labels: Tensor | None = None

    def indices(self, dataset: Any, epoch: int, generator: torch.Generator) -> Tensor:
        if self.labels is None:
            self.labels = class_labels(dataset, self.target)
        if self.labels is None:
            raise InputError("balanced needs one class number a sample, as its target or in `targets`", "data.sampler")
        _, counts = self.labels.unique(return_counts=True)
        by_class = self.labels.argsort(stable=True)
        classes = torch.randint(len(counts), self.labels.shape, generator=generator)
        within = torch.rand(self.labels.shape, generator=generator, dtype=torch.float64) * counts[classes]
        return by_class[(counts.cumsum(0) - counts)[classes] + within.long()]
