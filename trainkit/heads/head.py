"""What every head does."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from torch import Tensor

from trainkit.engine.scoring.routing import parts_of
from trainkit.engine.scoring.shapes import describe
from trainkit.errors import InputError

IGNORED = -100
"""The target of padding and, where a sample has one class, of a label that train lacks."""
UNSEEN = "(not in train)"

Pair = tuple[str | None, str | None]
"""A true and a predicted name. None stands for a span or a label of a set that was made up, or missed."""


class Outcome(NamedTuple):
    """What a model made of one sample."""

    true: Any
    predicted: Any
    badness: float  # 0 if right; else the wrong class's probability, the error's size, or the number of wrong tags
    pairs: Sequence[Pair] = ()  # what it adds to the scores per class


class Head(Protocol):
    kind: str  # classes, set, numbers, columns or tags

    def decode(self, output: Any) -> list[dict[str, Any]]:
        """For each sample of a batch, its `prediction` and maybe `probabilities`."""

    def outcomes(self, output: Any, target: Any) -> Iterable[Outcome]:
        """One for each sample of a batch."""


def logits_of(output: Any) -> Tensor:
    """The output if it is a tensor, or else its key or attribute `logits`."""
    logits = output if isinstance(output, Tensor) else parts_of(output).get("logits")
    if not isinstance(logits, Tensor):
        fix = "return a tensor or a dict with `logits`, or pick a part with loss.output"
        raise InputError(problem=f"the model's output {describe(output)} has no scores", fix=fix)
    return logits
