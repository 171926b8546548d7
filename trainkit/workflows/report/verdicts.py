"""Scores one of a run's splits again, and keeps what its model made of each sample."""

import heapq
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from trainkit.data.columns.label import UNSEEN_INDEX
from trainkit.engine.scoring.eval_loop import Observer
from trainkit.errors import InputError
from trainkit.inference.per_class import Pair
from trainkit.inference.trained import load, observe_split
from trainkit.metrics.spans import tag_sequences
from trainkit.tasks.language_modeling.task import LanguageModeling
from trainkit.tasks.sequence_labeling.task import SequenceLabeling
from trainkit.workflows.runs import Run


@dataclass
class Verdicts:
    """One item a sample, in the split's order. A sentence has a list of tags for its label."""

    split: str
    task: Any = None
    true: list[Any] = field(default_factory=list)
    predicted: list[Any] = field(default_factory=list)
    badness: list[float] = field(default_factory=list)  # a wrong class's probability, an error's size, or wrong tags
    pairs: Counter[Pair] = field(default_factory=Counter)
    kind: str = ""  # classes, numbers or tags

    def worst(self, most: int) -> list[int]:
        wrong = (index for index, badness in enumerate(self.badness) if badness > 0)
        return heapq.nlargest(most, wrong, key=self.badness.__getitem__)

    def observer_for(self, task: Any) -> Observer:
        if isinstance(task, LanguageModeling):
            raise InputError("a language model has no classes or residuals to show")
        self.task = task
        return self._add

    def _add(self, output: Any, target: Any) -> None:
        scores: Any = output.get("logits") if isinstance(output, Mapping) else output
        is_plain = isinstance(scores, Tensor) and isinstance(target, Tensor) and scores.dim() and target.dim()
        has_one_target = is_plain and target.numel() == len(target) == len(scores)
        if isinstance(self.task, SequenceLabeling):
            self._add_tags(output, target)
        elif has_one_target and scores.numel() == len(scores):
            self.kind = "numbers"
            self.true += target.flatten().double().tolist()
            self.predicted += scores.flatten().double().tolist()
        elif has_one_target and scores.dim() == 2 and not target.is_floating_point():
            self._add_classes(scores, target.flatten())
        else:
            raise InputError("the model does not give one class or one number for each sample")

    def _add_tags(self, output: Any, target: Tensor) -> None:
        self.kind = "tags"
        self.pairs.update(self.task.label_pairs(output, target))
        for true, predicted in tag_sequences(output, target, self.task.tagset.labels):
            self.true.append(true)
            self.predicted.append(predicted)
            self.badness.append(sum(one != other for one, other in zip(true, predicted, strict=True)))

    def _add_classes(self, scores: Tensor, target: Tensor) -> None:
        if scores.isnan().any():
            raise InputError("the model's output is not a number")
        self.kind = "classes"
        is_named = hasattr(self.task, "label_pairs")
        numbered = zip(map(str, target.long().tolist()), map(str, scores.argmax(1).tolist()), strict=True)
        pairs = self.task.label_pairs(scores, target) if is_named else numbered
        for (true, predicted), confidence in zip(pairs, scores.cpu().double().softmax(1).amax(1).tolist(), strict=True):
            is_ignored = not is_named and true == str(UNSEEN_INDEX)
            self.true.append(true)
            self.predicted.append(predicted)
            self.badness.append(0 if is_ignored or true == predicted else confidence)
            self.pairs.update([] if is_ignored else [(true, predicted)])

    def settle_numbers(self) -> None:
        """Only the whole split tells one score for two classes from a regression. It is read as `accuracy` reads it."""
        true, scores = (torch.tensor(values, dtype=torch.float64) for values in (self.true, self.predicted))
        if not scores.isfinite().all():
            raise InputError("the model's output is not a number")
        if hasattr(self.task, "label_pairs") or not set(self.true) <= {0, 1}:
            self.badness = (scores - true).abs().tolist()
            return
        shares = scores if ((scores >= 0) & (scores <= 1)).all() else scores.sigmoid()
        self.true, self.predicted = [], []
        self._add_classes(torch.stack([1 - shares, shares], 1).log(), true)


def judge(run: Run, trust_code: bool, code_dir: Path | None) -> Verdicts:
    """On dev. A run without it may have been scored on a test split."""
    trained = load(run.path, trust_code=trust_code, code_dir=code_dir)
    verdicts = Verdicts("dev" if trained.config["data"].get("dev") else next(iter(run.test_scores), "dev"))
    observe_split(trained, verdicts.split, verdicts.observer_for)
    if verdicts.kind == "numbers":
        verdicts.settle_numbers()
    return verdicts
