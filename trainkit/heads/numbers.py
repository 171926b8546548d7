"""From a model's output to one number a sample."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor

from trainkit.heads.head import Outcome, logits_of


class NumberHead:
    """One number a sample."""

    kind = "numbers"

    def decode(self, output: Any) -> list[dict[str, Any]]:
        return [{"prediction": float(f"{value:.7g}")} for value in _values(output)]  # float32's digits

    def outcomes(self, output: Any, target: Tensor) -> Iterator[Outcome]:
        for true, predicted in zip(_values(target), _values(output), strict=True):
            yield Outcome(true, predicted, abs(predicted - true))


def _values(output: Any) -> list[float]:
    return logits_of(output).flatten().cpu().double().tolist()
