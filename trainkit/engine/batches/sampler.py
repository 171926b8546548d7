"""Which samples make up each batch of an epoch. That is computed from (seed, epoch), never stored."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trainkit.engine.batches.batch import TargetKey
from trainkit.engine.batches.datasets import class_labels, state_kept, state_of
from trainkit.engine.batches.permutation import MOST_LISTED, Indices, Permutation
from trainkit.engine.batches.token_budget import cut_by_tokens, token_counts
from trainkit.engine.devices.randomness import generator_for, isolated
from trainkit.engine.options import Batching
from trainkit.errors import InputError


class Order:
    """Of a shuffle, or of a sampler with `indices`: any batch of an epoch can be looked up."""

    def __init__(self, dataset: Any, batching: Batching, seed: int, join_last: bool) -> None:
        self.dataset, self.batching, self.seed, self.join_last = dataset, batching, seed, join_last
        self.sampler: Any = Balanced(batching.target) if batching.sampler == "balanced" else batching.sampler
        self._lengths = token_counts(dataset, batching.target) if batching.batch_tokens else None
        self._sampler_at_start: Any = None
        self._may_compute = True
        with state_kept(self.sampler):
            self.steps_per_epoch: int | None = len(self._draw(0))

    def batches(self, epoch: int, start: int) -> Iterator[tuple[Indices, bool]]:
        """Each batch from `start` on, and whether it is the last."""
        if start and self._sampler_at_start is not None:
            with state_kept(self.sampler):  # the order comes from the sampler as it was when the epoch began
                self.sampler.load_state_dict(self._sampler_at_start)
                batches = self._draw(epoch)
        else:
            self._sampler_at_start = state_of(self.sampler)
            batches = self._draw(epoch)
        last = len(batches) - 1
        return ((batches[position], position == last) for position in range(start, last + 1))

    def state_dict(self, draws_again: bool) -> dict[str, Any]:
        now = self._sampler_at_start if draws_again else state_of(self.sampler)
        return {"sampler": [self._sampler_at_start, now], "may_compute_order": self._may_compute}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._may_compute = state.get("may_compute_order", False)  # a run without the key lists every order
        self._sampler_at_start, now = state["sampler"]
        if now is not None:
            self.sampler.load_state_dict(now)

    def _draw(self, epoch: int) -> "_EqualBatches | list[Indices]":
        batching, generator = self.batching, generator_for(self.seed, "order", epoch)
        order = self._samples(epoch, generator)
        num_batches = count_batches(len(order), batching.batch_size, batching.drop_last, self.join_last)
        if not num_batches:
            raise no_batch(len(order), batching.batch_size)
        if self._lengths is not None and batching.batch_tokens:
            return cut_by_tokens(
                order[:], self._lengths, batching.batch_tokens, generator if batching.shuffle else None
            )
        end = num_batches * batching.batch_size if batching.drop_last else len(order)
        return _EqualBatches(order, batching.batch_size, num_batches, end)

    def _samples(self, epoch: int, generator: torch.Generator) -> "Indices | Permutation | _InOrder":
        size = len(self.dataset)
        if self.sampler is not None:
            with isolated(self.seed, "sampler", epoch):
                picked = self.sampler.indices(self.dataset, epoch, generator)
                order = torch.as_tensor(picked if isinstance(picked, Tensor) else list(picked), dtype=torch.long)
            if order.dim() != 1 or not bool(((order >= 0) & (order < size)).all()):
                raise InputError(f"must give a flat list of indices from 0 to {size - 1}", "data.sampler")
            return order.cpu().numpy()
        if not self.batching.shuffle:
            return _InOrder(size)
        if size > MOST_LISTED and self._may_compute:
            return Permutation(size, self.seed, "order", epoch)
        return torch.randperm(size, generator=generator).numpy()


@dataclass(frozen=True)
class _InOrder:
    size: int

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, positions: slice) -> Indices:
        return np.arange(*positions.indices(self.size))


@dataclass(frozen=True)
class _EqualBatches:
    order: Indices | Permutation | _InOrder
    batch_size: int
    num_batches: int
    end: int  # of the last batch

    def __len__(self) -> int:
        return self.num_batches

    def __getitem__(self, position: int) -> Indices:
        start = position * self.batch_size
        return self.order[start : self.end if position == self.num_batches - 1 else start + self.batch_size]


def count_batches(num_samples: int, batch_size: int, drop_last: bool, join_last: bool) -> int:
    """With `join_last`, a last batch of one sample joins the one before: BatchNorm cannot train on one."""
    full, rest = divmod(num_samples, batch_size)
    return full if drop_last or not rest or (join_last and rest == 1 and full) else full + 1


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
