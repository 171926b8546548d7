"""From a score for each class, or a single score for two, to a class."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, Protocol, runtime_checkable

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainkit.engine.scoring.routing import Routed
from trainkit.engine.scoring.shapes import describe
from trainkit.errors import InputError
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
    """One class a sample. `names` are in the order of the scores; without them a class is named by its number."""

    kind = "classes"

    def __init__(self, names: Sequence[str] | None = None) -> None:
        self.names = names
        self.single_score: Callable[[], SingleScore] = _logit  # asked only of a model that gives one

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

    def _read(self, output: Any, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """Each sample's class, and its probabilities."""
        scores = logits_of(output).cpu().to(dtype)
        scores = scores.reshape(len(scores) if scores.dim() else 1, -1)
        if self.names is not None and max(scores.shape[1], 2) != len(self.names):
            problem = f"the model's output {describe(output)} does not fit {len(self.names)} classes"
            raise InputError(problem=problem, fix="give a score for each class")
        if scores.shape[1] > 1:
            return decided(scores), scores.softmax(1)
        scores, single_score = scores[:, 0], self.single_score()
        second = scores if single_score == "probability" else scores.sigmoid()
        return decided(scores, single_score), torch.stack([1 - second, second], 1)

    def _name(self, number: int) -> str:
        return str(number) if self.names is None else self.names[number]


def _logit() -> SingleScore:
    """A function with a name, since a spawned worker gets a pickled copy of the head."""
    return "logit"
