"""Gives a task's head the right part of a model's output, and what the loss says about it."""

import copy
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from torch import Tensor

from trainkit.data.task import HasHead, NamesPairs, Task
from trainkit.engine.devices.group import ALONE
from trainkit.engine.scoring.eval_loop import EvalLoop
from trainkit.engine.scoring.routing import parts_of
from trainkit.errors import InputError
from trainkit.heads import ClassHead, ColumnsHead, Head, NumberHead, Outcome
from trainkit.heads.classes import ScoresClasses, SingleScore, num_beyond_probabilities, single_score_for
from trainkit.heads.head import Pair, logits_of


class OutputReader:
    """`reference` gives the dataset whose scores decide between logits and probabilities, where no loss does."""

    def __init__(self, task: Task, eval_loop: EvalLoop, reference: Callable[[], Any]) -> None:
        self._task, self._eval_loop, self._reference = task, eval_loop, reference
        scored = [*eval_loop.objective.parts, *eval_loop.scoring.parts]
        self.key = next((part.route.output for part in scored if part.route.output is not None), None)
        self._stated = single_score_for(eval_loop.objective.parts, self.key)
        self._single_score = cache(self._find_single_score)
        self._has_classes = bool(self._stated) or any(isinstance(part.component, ScoresClasses) for part in scored)
        self.head = self._prepared(task.head) if isinstance(task, HasHead) else None

    def part_of(self, output: Any) -> Any:
        """The part that the first loss or metric with the option `output` takes, unless there are `logits`."""
        parts = parts_of(output)
        if isinstance(self.head, ColumnsHead):
            return output
        return output if self.key is None or "logits" in parts else parts.get(str(self.key), output)

    def outcomes(self, output: Any, target: Any) -> Iterable[Outcome]:
        """Nothing, where the task has no head and the model does not give one class or one number a sample."""
        output = self.part_of(output)
        if not isinstance(self._task, HasHead):
            self.head = self.head_by_shape(output, target)
        outcomes = self.head.outcomes(output, target) if self.head else ()
        if isinstance(self._task, NamesPairs) and isinstance(self.head, ClassHead):
            named = zip(outcomes, self._task.label_pairs(output, target), strict=True)
            return [Outcome(*pair, one.badness or float(pair[0] != pair[1]), [pair]) for one, pair in named]
        return outcomes

    def pairs(self, output: Any, target: Any) -> Iterable[Pair]:
        if isinstance(self._task, NamesPairs):
            return self._task.label_pairs(output, target)
        return (pair for outcome in self.outcomes(output, target) for pair in outcome.pairs)

    def head_by_shape(self, output: Any, target: Any) -> Head | None:
        """For a task that has none."""
        scores = parts_of(output).get("logits", output)
        if not all(isinstance(tensor, Tensor) and tensor.dim() for tensor in (scores, target)):
            return None
        if not target.numel() == len(target) == len(scores):
            return None
        if scores.numel() == len(scores):
            return self._prepared(ClassHead()) if self._has_classes else NumberHead()
        return ClassHead() if scores.dim() == 2 and not target.is_floating_point() else None

    def _prepared(self, head: Head | None) -> Head | None:
        if isinstance(head, ClassHead):
            head.single_score = self._single_score
        return head

    def _find_single_score(self) -> SingleScore:
        """As `accuracy` does. Each process looks alone, since one without samples is never asked."""
        if self._stated:
            return self._stated
        alone, beyond = copy.copy(self._eval_loop), []
        alone.group = ALONE
        try:
            dataset = self._reference()
        except InputError:
            problem = "the model gives one score for two classes, and its loss does not tell what kind it is"
            fix = "override loss=bce_with_logits for a logit or loss=bce for a probability, or restore the run's data"
            raise InputError(problem=problem, fix=fix) from None
        alone.score(dataset, lambda output, _: beyond.append(num_beyond_probabilities(logits_of(self.part_of(output)))))
        return "logit" if any(beyond) else "probability"
