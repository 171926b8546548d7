"""Batches of several shapes, to trace a model with and to check the result on.

A task may make them up from what it has fitted, so that no data is needed.
"""

import itertools
from collections.abc import Iterator
from random import Random
from typing import Any

from trainkit.data.task import Exportable, Task
from trainkit.engine.batches.batch import Batch
from trainkit.engine.batches.data_loaders import unpacked
from trainkit.engine.batches.datasets import is_indexable
from trainkit.engine.batches.loading import collate_parts, single_samples
from trainkit.engine.devices.randomness import isolated
from trainkit.engine.options import Batching
from trainkit.errors import InputError

_SHAPES = ((3, 9), (1, 1), (2, 5), (7, 14), (16, 40), (1, 23), (2, 150))  # samples, and the length of the longest


def example_batches(task: Task, batching: Batching, are_made_up: bool) -> list[Batch]:
    with isolated("export"):
        if are_made_up and isinstance(task, Exportable):
            random = Random(0)
            groups = [[task.example(random, length) for length in group] for group in example_lengths(random)]
        else:
            dataset, batching = unpacked(_own_data(task), batching)
            samples = itertools.cycle(single_samples(_own_samples(dataset), batching))
            groups = [list(itertools.islice(samples, size)) for size, _ in _SHAPES]
        return [collate_parts(group, batching, None)[0] for group in groups]


def example_lengths(random: Random) -> list[list[int]]:
    """Of each sample of each batch."""
    return [[longest, *(random.randint(1, longest) for _ in range(size - 1))] for size, longest in _SHAPES]


def _own_data(task: Task) -> Any:
    split = "dev" if "dev" in task.splits else "train"
    try:
        return task.dataset(split)
    except (OSError, InputError) as error:
        raise InputError(
            f"this export takes its example batches from data.{split}, which cannot be read: {error}\n"
            f"Override data.{split} to say where it is now"
        ) from error


def _own_samples(dataset: Any) -> Iterator[Any]:
    """Spread over the dataset, which may be sorted by length."""
    count = sum(size for size, _ in _SHAPES)
    if not is_indexable(dataset):
        return itertools.islice(dataset, count)
    return (dataset[index] for index in Random(0).sample(range(len(dataset)), min(count, len(dataset))))
