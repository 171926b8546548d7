"""95% intervals: how far each score might be from that on endless data of the same kind."""

import math
from collections.abc import Hashable, Mapping, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
import torch

from trainkit.engine.scoring.eval_loop import EvalLoop
from trainkit.engine.scoring.resampling import Resampling
from trainkit.metrics.classes import Accuracy
from trainkit.noise import student

_MOST_PARTS, _DRAWS = 200, 600


def intervals(
    loop: EvalLoop, data: Any, result: Mapping[str, Any], groups: Sequence[Hashable] | None = None
) -> dict[str, list[float] | None]:
    """For the scores in `result`, by the percentile bootstrap, widened for few parts as in Hesterberg (2015)."""
    resampling, found = Resampling(loop, data, _MOST_PARTS, groups), dict[str, list[float] | None]()
    if (count := resampling.num_parts) < 2:
        return dict.fromkeys(result["metrics"])
    counts = np.random.RandomState(0).multinomial(count, [1 / count] * count, _DRAWS)
    draws = list(map(resampling.scores, torch.from_numpy(counts)))
    tail = NormalDist().cdf(-student(count - 1) * math.sqrt(count / (count - 1)))
    for name, score in result["metrics"].items():
        values = [draw[name] for draw in draws if math.isfinite(draw.get(name, math.nan))]
        is_known = math.isfinite(score) and 2 * len(values) > _DRAWS
        low, high = np.quantile(values, [tail, 1 - tail], method="weibull").tolist() if is_known else (0, 0)
        found[name] = [min(low, score), max(high, score)] if is_known else None
    whole = resampling.totals(torch.ones(count, dtype=torch.long)).metrics
    for part in loop.scoring.parts:
        if isinstance(part.component, Accuracy) and found.get(part.name) and not groups:
            totals = whole[part.name]
            if (size := int(totals.get("num_sets") or totals["counts"][2].sum())) <= result["samples"]:  # not tokens
                found[part.name] = _of_share(result["metrics"][part.name], size)
    return found


def _of_share(share: float, size: int) -> list[float]:
    """Wilson's interval. The bootstrap would take 20 right of 20 for certainty."""
    added = 1.96**2 / size
    middle, reach = share + added / 2, math.sqrt(added * (share * (1 - share) + added / 4))
    return [max(0.0, min(share, (middle - reach) / (1 + added))), min(1.0, max(share, (middle + reach) / (1 + added)))]
