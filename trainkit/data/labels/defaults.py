"""The loss and the metrics that suit each kind of label."""

from collections.abc import Mapping, Sequence
from typing import Any

from trainkit.data.labels.kinds import LabelColumn, LabelSet, Numbers
from trainkit.heads import ClassHead, ColumnsHead
from trainkit.heads.columns import LabelHead


def default_scores(
    columns: Sequence[LabelColumn],
    head: LabelHead | ColumnsHead,
    for_classes: Mapping[str, Any],
    for_numbers: Sequence[str],
) -> dict[str, Any]:
    if not isinstance(head, ColumnsHead):
        loss, metrics = _scores(columns[0], head, for_classes, for_numbers)
        return {"loss": loss, "metrics": metrics}
    terms, routed = [], list[dict[str, Any]]()
    for one in columns:
        loss, metrics = _scores(one, head.heads[one.column], for_classes, for_numbers)
        # The sum over a set's labels weighs about as much as the cross entropy of a class.
        weight = {"weight": len(one.names)} if isinstance(one, LabelSet) else {}
        terms.append({**loss, **weight, "output": one.column, "name": f"{one.column}/loss"})
        routed += [{"type": name, "output": one.column, "name": f"{one.column}/{name}"} for name in metrics]
    return {"loss": terms, "metrics": routed}


def _scores(
    column: LabelColumn, head: LabelHead, for_classes: Mapping[str, Any], for_numbers: Sequence[str]
) -> tuple[dict[str, Any], list[str]]:
    if isinstance(column, Numbers) and column.levels:
        return {"type": "pinball", "weight": float(f"{2 / column.std:.3g}")}, ["pinball", "coverage", *for_numbers]
    if isinstance(column, Numbers):
        # As a share of the target's variance, so that gradients are of one size whatever its unit.
        return {"type": "mse", "weight": float(f"{column.std**-2:.3g}")}, list(for_numbers)
    if not isinstance(head, ClassHead):
        return {"type": "bce_with_logits"}, ["macro_f1", "micro_f1"]
    asked = head.decisions.asked
    # The first picks the best weights, and under a threshold accuracy would not show how well they rank the samples.
    first = ["average_precision", "precision", "recall", "f1"] if asked.threshold else []
    metrics = [*first, *for_classes["metrics"], *["calibration_error"] * asked.calibrate]
    return dict(for_classes["loss"]), list(dict.fromkeys(metrics))
