"""From a score for each class, or a single score for two, to a class."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, Protocol, runtime_checkable

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainkit.engine.scoring.routing import Routed
from trainkit.engine.scoring.shapes import describe
from trainkit.errors import InputError
from trainkit.heads.decisions import Decisions
from trainkit.heads.fitting import Asked, fitted_line
from trainkit.heads.head import IGNORED, UNSEEN, Outcome, logits_of

SingleScore = Literal["logit", "probability"]
"""What the score is, where a model gives one for two classes. It is that of the second."""

_SINGLE_SCORES: dict[Any, SingleScore] = {
    nn.BCELoss: "probability",
    functional.binary_cross_entropy: "probability",
    nn.BCEWithLogitsLoss: "logit",
    functional.binary_cross_entropy_with_logits: "logit",
    nn.SoftMarginLoss: "logit",
}


@runtime_checkable
class ScoresClasses(Protocol):
    """A metric of classes."""

    single_score: SingleScore | None
    takes_sets: bool
    head: Any  # of its label column, which decides by the thresholds


def single_score_for(losses: Sequence[Routed], output: int | str | None) -> SingleScore | None:
    """What the losses take this part of the output for. None where they do not tell."""
    same = (loss.component for loss in losses if loss.route.output == output)
    found = {score for loss in same for kind, score in _SINGLE_SCORES.items() if kind is loss or kind is type(loss)}
    return found.pop() if len(found) == 1 else None


def read_as_losses_do(metrics: Sequence[Routed], losses: Sequence[Routed]) -> None:
    for metric in metrics:
        if isinstance(metric.component, ScoresClasses):
            metric.component.single_score = single_score_for(losses, metric.route.output)


def num_beyond_probabilities(scores: Tensor) -> Tensor:
    """Where no loss tells, a split's single scores are probabilities if this is 0 for all of them."""
    return ((scores < 0) | (scores > 1)).sum()


def decided(scores: Tensor, single_score: SingleScore | None = None) -> Tensor:
    """The class of each place, from scores of (places, classes) or single scores of (places,)."""
    return scores.argmax(1) if scores.dim() == 2 else (scores > (0.5 if single_score == "probability" else 0)).long()


class ClassHead:
    """One class a sample. `names` are in the order of the scores; without them a class is named by its number.

    Of two classes, `positive` is the one that a threshold is about.
    """

    kind = "classes"

    def __init__(self, names: Sequence[str] | None = None, asked: Asked | None = None, positive: int = 1) -> None:
        self.names, self.size, self.positive = names, len(names or ()), positive
        self.decisions = Decisions(asked or Asked(), [names[positive]] if names and len(names) == 2 else [])
        self.single_score: Callable[[], SingleScore] = _logit  # asked only of a model that gives one

    def scaled(self, scores: Tensor) -> Tensor:
        return scores

    def fit(self, scores: Tensor, target: Tensor) -> None:
        def total_loss(logits: Tensor) -> Tensor:
            return functional.cross_entropy(logits, target, ignore_index=IGNORED, reduction="sum")

        if self.decisions.asked.calibrate:
            self.decisions.line = fitted_line(scores, 1, total_loss)
        self.decisions.fit_cuts(self._lead(self.decisions.calibrated(scores)), (target == self.positive)[:, None])

    def decided(self, scores: Tensor) -> Tensor:
        """From (samples, classes)."""
        if self.decisions.asked.threshold is None:
            return decided(scores)
        return torch.where(self.decisions.are_above(self._lead(scores))[:, 0], self.positive, 1 - self.positive)

    def description(self) -> dict[str, Any]:
        return {"thresholds": thresholds} if (thresholds := self.decisions.thresholds()) else {}

    def decode(self, output: Any) -> list[dict[str, Any]]:
        classes, probabilities = self._read(output, torch.float32)
        names = list(map(self._name, range(probabilities.shape[1])))
        return [
            {"prediction": names[number], "probabilities": dict(zip(names, row, strict=True))}
            for number, row in zip(classes.tolist(), probabilities.tolist(), strict=True)
        ]

    def outcomes(self, output: Any, target: Tensor) -> Iterator[Outcome]:
        classes, probabilities = self._read(output, torch.float64)
        rows = zip(target.flatten().long().tolist(), classes.tolist(), probabilities.amax(1).tolist(), strict=True)
        for true, predicted, confidence in rows:
            pair = UNSEEN if true == IGNORED else self._name(true), self._name(predicted)
            if true == IGNORED and self.names is None:
                yield Outcome(*pair, 0)
            else:
                yield Outcome(*pair, confidence * (true != predicted), [pair])

    def chances(self, output: Any, target: Tensor) -> tuple[Tensor, Tensor]:
        """Each class's log-odds against the rest, and whether it is the true one, both as (samples, classes)."""
        probabilities, true = self._read(output, torch.float64)[1], target.cpu().flatten().long()
        counted = (true != IGNORED) | (self.names is not None)
        return probabilities.logit()[counted].float(), true[counted, None] == torch.arange(probabilities.shape[1])

    def _read(self, output: Any, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """Each sample's class, and its probabilities."""
        scores = logits_of(output).cpu().to(dtype)
        scores = scores.reshape(len(scores) if scores.dim() else 1, -1)
        if self.names is not None and max(scores.shape[1], 2) != len(self.names):
            problem = f"the model's output {describe(output)} does not fit {len(self.names)} classes"
            raise InputError(problem=problem, fix="give a score for each class")
        if scores.shape[1] > 1:
            return self.decided(scores), scores.softmax(1)
        scores, single_score = scores[:, 0], self.single_score()
        second = scores if single_score == "probability" else scores.sigmoid()
        return decided(scores, single_score), torch.stack([1 - second, second], 1)

    def _lead(self, scores: Tensor) -> Tensor:
        """The log-odds of the positive class, as (samples, 1)."""
        return (scores[:, self.positive].float() - scores[:, 1 - self.positive].float())[:, None]

    def _name(self, number: int) -> str:
        return str(number) if self.names is None else self.names[number]


def _logit() -> SingleScore:
    """A function with a name, since a spawned worker gets a pickled copy of the head."""
    return "logit"
