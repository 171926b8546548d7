"""Metrics of how far numbers are from their targets."""

import math
from typing import Any

from torch import Tensor

from trainkit.engine.scoring import Totals
from trainkit.engine.shapes import same_shape
from trainkit.registry import register


@register("metric", "mae")
class Mae:
    """The mean absolute error."""

    higher_is_better = False

    def update(self, output: Any, target: Any) -> Totals:
        errors = _errors(output, target)
        return {"total": errors.abs().sum(), "count": errors.numel()}

    def compute(self, totals: Totals) -> float:
        return float(totals["total"] / totals["count"])


@register("metric", "rmse")
class Rmse:
    """The root of the mean squared error."""

    higher_is_better = False

    def update(self, output: Any, target: Any) -> Totals:
        errors = _errors(output, target)
        return {"total": errors.square().sum(), "count": errors.numel()}

    def compute(self, totals: Totals) -> float:
        return math.sqrt(totals["total"] / totals["count"])


def _errors(output: Any, target: Any) -> Tensor:
    predicted, wanted = same_shape(output, target)
    return predicted - wanted if predicted.is_mps else predicted.double() - wanted.double()
