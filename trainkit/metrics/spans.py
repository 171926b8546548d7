"""The F1 of spans."""

from typing import Annotated, Any

import torch

from trainkit.engine.scoring.metrics import MetricTotals
from trainkit.errors import InputError, listed
from trainkit.heads.head import logits_of
from trainkit.heads.spans import parse_tag
from trainkit.heads.tags import TagHead
from trainkit.registry import register
from trainkit.signature import about


@register("metric", "span_f1")
class SpanF1:
    """The micro-averaged F1 of spans, each right only with its type and both ends."""

    higher_is_better = True

    def __init__(self, labels: Annotated[list[str], about("the tags, in the order of their numbers")]) -> None:
        if all(parse_tag(label)[0] == "O" for label in labels):
            raise InputError(f"span_f1 needs tags such as B-PER and I-PER, not {listed(labels, 4)}; use accuracy")
        self.head = TagHead(labels, has_spans=True)

    def update(self, output: Any, target: Any) -> MetricTotals:
        pairs = [pair for sentence in self.head.outcomes(output, target) for pair in sentence.pairs]
        return {
            "num_hits": sum(true == predicted for true, predicted in pairs),
            "num_spans": sum((true is not None) + (predicted is not None) for true, predicted in pairs),
            "num_nan": logits_of(output).isnan().sum(),
        }

    def compute(self, totals: MetricTotals) -> float:
        return torch.nan if totals["num_nan"] else float(2 * totals["num_hits"] / max(totals["num_spans"], 1))
