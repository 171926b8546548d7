"""Predictions for the samples of a user's own dataset, of whose meaning trainkit knows nothing."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.data import DataLoader

from trainkit.engine.batches.batch import collate, split_target
from trainkit.engine.batches.data_loaders import unpacked
from trainkit.engine.batches.datasets import is_indexable, state_kept
from trainkit.engine.batches.loading import has_whole_batches
from trainkit.engine.devices.randomness import isolated
from trainkit.engine.options import Batching
from trainkit.engine.scoring.eval_loop import EvalLoop
from trainkit.engine.scoring.routing import parts_of
from trainkit.errors import InputError
from trainkit.heads import ClassHead
from trainkit.inference.reading import OutputReader


def batching_of(data: Any, eval_loop: EvalLoop) -> Batching:
    """How the samples of a dataset or DataLoader are joined."""
    if has_whole_batches(batching := unpacked(data, eval_loop.batching)[1]):
        problem = "a DataLoader with batch_size=None has no single samples to predict for"
        raise InputError(f"{problem}; call trainkit.load(...).model yourself")
    return batching


def predict_samples(
    eval_loop: EvalLoop, batching: Batching, reader: OutputReader, samples: Sequence[Any]
) -> list[dict[str, Any]]:
    """Each one's `target` and `prediction`: a class's number, a number, or else its part of the model's output."""
    size = len(samples)
    batch = split_target((batching.collate or collate)(list(samples)), batching.target, size)
    output = reader.part_of(eval_loop.forward(batch))
    if head := reader.head_by_shape(output, batch.target):
        as_target: Callable[[Any], Any] = int if isinstance(head, ClassHead) else float
        results = [result | {"prediction": as_target(result["prediction"])} for result in head.decode(output)]
    elif values := _by_sample(parts_of(output).get("logits", output), size):
        results = [{"prediction": value} for value in values]
    else:
        raise InputError("the model's output has no part for each sample; call trainkit.load(...).model yourself")
    targets = _by_sample(batch.target, size)
    return (
        [{"target": target} | result for target, result in zip(targets, results, strict=True)] if targets else results
    )


def samples_in(data: Any, seed: int, chunk_size: int) -> Iterator[Any]:
    """In order. Whatever the dataset draws at random, it draws the same each time."""
    dataset: Any = data.dataset if isinstance(data, DataLoader) else data
    with state_kept(dataset):
        pending: Iterable[Any] = map(dataset.__getitem__, range(len(dataset))) if is_indexable(dataset) else dataset
        with isolated(seed, "predict"):
            pending = iter(pending)
        for number in itertools.count():
            with isolated(seed, "predict", number):
                chunk = list(itertools.islice(pending, chunk_size))
            if not chunk:
                return
            yield from chunk


def _by_sample(value: Any, size: int) -> list[Any]:
    """Plain values. What has no row for each sample, such as a mean loss, is left out."""
    if isinstance(value, Tensor | np.ndarray):
        return value.tolist() if value.ndim and len(value) == size else []
    if isinstance(value, list | tuple):
        if len(value) == size and all(isinstance(item, str | int | float) for item in value):
            return list(value)
        return [list(row) for row in zip(*filter(None, (_by_sample(item, size) for item in value)), strict=True)]
    parts = (
        value if isinstance(value, Mapping) else {} if isinstance(value, str | int | float | None) else parts_of(value)
    )
    columns = {name: rows for name, part in parts.items() if (rows := _by_sample(part, size))}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
