"""How many choices a language model hesitates between."""

from typing import Any

from torch.nn import functional

from trainkit.engine.scoring.metrics import MetricTotals
from trainkit.engine.scoring.shapes import as_tensors, misfit
from trainkit.registry import register


@register("metric", "perplexity")
class Perplexity:
    """The exponential of the cross entropy per token. Logits are last; a target of -100 is left out."""

    higher_is_better = False

    def update(self, output: Any, target: Any) -> MetricTotals:
        logits, target = as_tensors(output, target)
        if logits.shape[:-1] != target.shape:
            raise misfit(logits, target, "the output needs the target's shape plus a last dimension of tokens")
        losses = functional.cross_entropy(logits.flatten(0, -2), target.flatten().long(), reduction="none")
        return {"total": losses.sum(), "count": (target != -100).sum()}

    def compute(self, totals: MetricTotals) -> float:
        return float((totals["total"] / totals["count"]).exp())
