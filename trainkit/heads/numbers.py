"""From a model's output to one number a sample."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor

from trainkit.heads.head import Outcome, logits_of


class NumberHead:
    """One number a sample. The model's output and its targets are less the `offset`, which float32 could not hold.

    With a `mean`, the model's own score is in deviations from it.
    """

    kind, size = "numbers", 1

    def __init__(self, offset: float = 0.0, mean: float | None = None, std: float = 1.0) -> None:
        self.offset, self.mean, self.std = offset, mean, std

    def scaled(self, scores: Tensor) -> Tensor:
        return scores[:, 0].float() * self.std + (self.mean or 0.0)

    def description(self) -> dict[str, Any]:
        return {"offset": self.offset} if self.offset else {}

    def decode(self, output: Any) -> list[dict[str, Any]]:
        return [{"prediction": self.offset + float(f"{value:.7g}")} for value in _values(output)]  # float32's digits

    def outcomes(self, output: Any, target: Tensor) -> Iterator[Outcome]:
        for true, predicted in zip(_values(target), _values(output), strict=True):
            yield Outcome(self.offset + true, self.offset + predicted, abs(predicted - true))


def _values(output: Any) -> list[float]:
    return logits_of(output).flatten().cpu().double().tolist()
