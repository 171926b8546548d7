"""Metrics of predicted quantiles."""

from dataclasses import dataclass
from typing import Any

from trainkit.engine.scoring.metrics import MetricTotals
from trainkit.heads.quantiles import Levels, pinball_losses, quantiles_and_targets
from trainkit.registry import register


class _Mean:
    def compute(self, totals: MetricTotals) -> float:
        return float(totals["total"] / totals["count"])


@register("metric", "pinball")
@dataclass(eq=False)
class Pinball(_Mean):
    """The mean pinball loss of the quantiles, in the label's units."""

    quantile_levels: Levels

    higher_is_better = False

    def update(self, output: Any, target: Any) -> MetricTotals:
        losses = pinball_losses(output, target, self.quantile_levels)
        return {"total": losses.sum(), "count": losses.numel()}


@register("metric", "coverage")
class Coverage(_Mean):
    """The share of targets from the lowest quantile to the highest. It should be the difference of their levels."""

    def update(self, output: Any, target: Any) -> MetricTotals:
        quantiles, target = quantiles_and_targets(output, target)
        return {"total": ((quantiles[:, :1] <= target) & (target <= quantiles[:, -1:])).sum(), "count": len(target)}
