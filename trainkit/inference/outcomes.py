"""What a loaded model made of each sample of a split, for the report."""

import math
from typing import Any

from trainkit.assembly.assemble import located
from trainkit.data.task import HasHead
from trainkit.errors import InputError
from trainkit.generation.continuation import HasContinuation
from trainkit.generation.task import Example, HasExamples, write
from trainkit.heads.head import Outcome
from trainkit.inference.reading import OutputReader
from trainkit.inference.trained import Trained


def generations_of(trained: Trained, split: str, count: int) -> list[tuple[Example, str]]:
    """What the model writes for a split's first prompts. None for a task that has no examples."""
    task, model, loop = trained._task, trained.model, trained._eval_loop
    if not (isinstance(task, HasExamples) and isinstance(model, HasContinuation)):
        return []
    with located(trained._root), loop.evaluating(), loop.precision.autocast():
        examples = task.examples(trained._checked(split), count)
        return list(zip(examples, write(task, [one.prompt for one in examples], model.continuation), strict=True))


def outcomes_of(trained: Trained, split: str) -> tuple[str, list[Outcome]]:
    """The kind of head, and what the model made of each sample of one of the run's splits."""
    if isinstance(trained._task, HasHead) and trained._task.head is None:
        raise InputError("a language model has no classes or residuals to show")
    outcomes: list[Outcome] = []

    def observe(output: Any, target: Any) -> None:
        outcomes.extend(reader.outcomes(output, target))
        if not reader.head:
            raise InputError("the model does not give one class or one number for each sample")

    with located(trained._root):
        dataset = trained._dataset(split)
        reader = OutputReader(trained._task, trained._eval_loop, lambda: dataset)
        trained._eval_loop.score(dataset, observe)
    if not all(math.isfinite(outcome.badness) for outcome in outcomes):
        raise InputError("the model's output is not a number")
    return reader.head.kind if reader.head else "", outcomes
