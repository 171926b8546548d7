"""Batches that hold as many samples as fit a number of tokens, padding included."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch.utils.data import Subset

from trainkit.engine.batches.batch import TargetKey, split_target
from trainkit.engine.batches.permutation import MOST_LISTED, Indices
from trainkit.engine.devices.randomness import isolated
from trainkit.errors import InputError
from trainkit.registry import is_built_in

_KEY = "data.batch_tokens"
_GIVE_LENGTHS = "give the dataset an attribute `lengths`, with the number of tokens of each sample"


def cut_by_tokens(order: Indices, lengths: Indices, budget: int, generator: torch.Generator | None) -> list[Indices]:
    """With a generator, samples of like length go together and the batches are shuffled. Else all stay in order.

    The number of batches then depends on the lengths alone, so it is the same in every epoch.
    """
    if generator is not None:
        order = order[np.argsort(lengths[order], kind="stable")]
    starts, longest = [0], 0
    for place, length in enumerate(lengths[order].tolist()):
        longest = max(longest, length, 1)
        if (place + 1 - starts[-1]) * longest > budget and place:
            starts.append(place)
            longest = length
    batches = np.split(order, starts[1:])
    return batches if generator is None else [batches[i] for i in torch.randperm(len(batches), generator=generator)]


def token_counts(dataset: Any, key: TargetKey) -> Indices:
    """Without `lengths`, reads every sample."""
    if (stated := _stated_lengths(dataset)) is not None:
        return stated
    if len(dataset) > MOST_LISTED:
        raise InputError(f"would have to read all {len(dataset):,} samples first; {_GIVE_LENGTHS}", _KEY)
    with isolated("lengths"):
        lengths = np.array([_length(_inputs(dataset[index], key)) for index in range(len(dataset))], np.int64)
    if not lengths.any():
        raise InputError(f"the samples hold no sequence to measure; {_GIVE_LENGTHS}", _KEY)
    return lengths


def _stated_lengths(dataset: Any) -> Indices | None:
    if isinstance(dataset, Subset):
        whole = _stated_lengths(dataset.dataset)
        return None if whole is None else whole[np.asarray(dataset.indices)]
    if (stated := getattr(dataset, "lengths", None)) is None:
        if is_built_in(dataset):
            raise InputError("is for tasks that read texts; use data.batch_size", _KEY)
        return None
    if (lengths := np.asarray(stated)).shape != (len(dataset),):
        raise InputError(f"the dataset's `lengths` must hold one number for each of its {len(dataset):,} samples", _KEY)
    return lengths.astype(np.int64)


def _inputs(sample: Any, key: TargetKey) -> Any:
    if not isinstance(sample, list):  # which is a sequence of tokens sooner than a pair
        with suppress(InputError):  # the target may be one that `collate` makes
            return split_target(sample, key).inputs
    return sample


def _length(value: Any) -> int:
    """Of the longest sequence in it."""
    if isinstance(value, torch.Tensor | np.ndarray):
        return len(value) if value.ndim else 0
    if isinstance(value, list) and all(isinstance(item, int | float | str) for item in value[:1]):
        return len(value)
    parts = value.values() if isinstance(value, Mapping) else value if isinstance(value, tuple | list) else ()
    return max(map(_length, parts), default=0)
