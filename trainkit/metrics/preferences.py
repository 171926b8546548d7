"""How well a model tells a chosen answer from a rejected one."""

from typing import Any

from torch import Tensor

from trainkit.engine.scoring.metrics import MetricTotals
from trainkit.registry import register


@register("metric", "reward_accuracy")
class RewardAccuracy:
    """The share of pairs whose chosen answer has gained more on the reference than the rejected one."""

    higher_is_better = True

    def update(self, output: Tensor, target: Any) -> MetricTotals:
        return {"right": (output[:, 0] > output[:, 1]).sum(), "count": len(output)}

    def compute(self, totals: MetricTotals) -> float:
        return float(totals["right"] / totals["count"])
