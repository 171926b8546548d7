"""What a loaded model made of each sample of a split, for the report."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from trainkit.assembly.assemble import located
from trainkit.data.task import HasHead
from trainkit.errors import InputError
from trainkit.generation.continuation import HasContinuation
from trainkit.generation.task import Example, HasExamples, write
from trainkit.heads.classes import ClassHead
from trainkit.heads.columns import ColumnsHead, labeled_in
from trainkit.heads.head import Head, Outcome
from trainkit.heads.sets import SetHead
from trainkit.inference.reading import OutputReader
from trainkit.inference.trained import Trained


@dataclass
class Chances:
    """The probabilities of one label column. Both tensors are (samples, names)."""

    names: list[str]  # as `eval --by-class` has them
    log_odds: Tensor
    truth: Tensor
    is_set: bool
    positive: str | None  # of two classes


def generations_of(trained: Trained, split: str, count: int) -> list[tuple[Example, str]]:
    """What the model writes for a split's first prompts. None for a task that has no examples."""
    task, model, loop = trained._task, trained.model, trained._eval_loop
    if not (isinstance(task, HasExamples) and isinstance(model, HasContinuation)):
        return []
    with located(trained._root), loop.evaluating(), loop.precision.autocast():
        examples = task.examples(trained._checked(split), count)
        return list(zip(examples, write(task, [one.prompt for one in examples], model.continuation), strict=True))


def outcomes_of(trained: Trained, split: str) -> tuple[str, list[Outcome], dict[str, Chances]]:
    """The kind of head, what the model made of each sample of a split, and its probabilities by label column."""
    if isinstance(trained._task, HasHead) and trained._task.head is None:
        raise InputError("a language model has no classes or residuals to show")
    outcomes: list[Outcome] = []
    heads: dict[str, ClassHead | SetHead] = {}
    batches: dict[str, list[tuple[Tensor, Tensor]]] = {}

    def observe(output: Any, target: Any) -> None:
        outcomes.extend(reader.outcomes(output, target))
        if not reader.head:
            raise InputError("the model does not give one class or one number for each sample")
        for column, head, batch in _by_column(reader.head, reader.part_of(output), target):
            if isinstance(head, ClassHead | SetHead):
                heads[column] = head
                batches.setdefault(column, []).append(head.chances(*batch))

    with located(trained._root):
        dataset = trained._dataset(split)
        reader = OutputReader(trained._task, trained._eval_loop, lambda: dataset)
        trained._eval_loop.score(dataset, observe)
    if not all(math.isfinite(outcome.badness) for outcome in outcomes):
        raise InputError("the model's output is not a number")
    chances = {column: _joined(column, head, batches.pop(column)) for column, head in heads.items()}
    return reader.head.kind if reader.head else "", outcomes, chances


def _by_column(head: Head, output: Any, target: Any) -> Iterator[tuple[str, Head, tuple[Any, Any]]]:
    """The only column has no name."""
    if not isinstance(head, ColumnsHead):
        yield "", head, (output, target)
        return
    for column, own in head.heads.items():
        scores, labels = labeled_in(column, output, target)
        if len(labels):
            yield column, own, (scores, labels)


def _joined(column: str, head: ClassHead | SetHead, batches: list[tuple[Tensor, Tensor]]) -> Chances:
    log_odds, truth = map(torch.cat, zip(*batches, strict=True))
    names = [f"{column}/{name}" if column else str(name) for name in head.names or range(truth.shape[1])]
    positive = names[head.positive] if isinstance(head, ClassHead) and len(names) == 2 else None
    return Chances(names, log_odds, truth, isinstance(head, SetHead), positive)
