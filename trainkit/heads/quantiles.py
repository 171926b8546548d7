"""From a model's output to several quantiles of a number, of which the median is the prediction."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from trainkit.engine.scoring.routing import parts_of
from trainkit.engine.scoring.shapes import misfit
from trainkit.heads.numbers import NumberHead
from trainkit.signature import about

QUANTILES = "quantiles"

Level = Annotated[float, Field(gt=0, lt=1)]
Levels = Annotated[list[Level], Field(min_length=1), about("one for each column of the output; from data.quantiles")]


class QuantileHead(NumberHead):
    """`levels` rise, and include 0.5. The model's scores are added to the quantiles of a normal distribution."""

    def __init__(self, levels: Sequence[float], offset: float, mean: float, std: float) -> None:
        super().__init__(offset, mean, std)
        self.levels, self.size = list(levels), len(levels)
        self._starts = torch.tensor([NormalDist().inv_cdf(level) for level in levels])

    def scaled(self, scores: Tensor) -> Tensor:
        """Sorted, so that quantiles never cross."""
        return (scores.float() + self._starts.to(scores.device)).sort(1).values * self.std + (self.mean or 0.0)

    def as_output(self, quantiles: Tensor) -> dict[str, Tensor]:
        """Whatever takes one number a sample reads `logits`, the median."""
        return {"logits": quantiles[:, self.levels.index(0.5)], QUANTILES: quantiles}

    def description(self) -> dict[str, Any]:
        return super().description() | {QUANTILES: self.levels}

    def decode(self, output: Any) -> list[dict[str, Any]]:
        rows = super().decode(output)
        for level, values in zip(self.levels, output[QUANTILES].T, strict=True):
            for row, one in zip(rows, super().decode(values), strict=True):
                row[f"quantile_{level:g}"] = one["prediction"]
        return rows


def quantiles_and_targets(output: Any, target: Any, count: int | None = None) -> tuple[Tensor, Tensor]:
    """As (samples, levels) and (samples, 1), from the part `quantiles` of an output, or else the whole."""
    quantiles = parts_of(output).get(QUANTILES, output)
    are_tensors = isinstance(quantiles, Tensor) and isinstance(target, Tensor)
    if not (are_tensors and quantiles.shape == (target.numel(), count or quantiles.shape[-1])):
        raise misfit(output, target, "it takes a column for each quantile; for a table, set data.quantiles")
    return quantiles, target.reshape(-1, 1)


def pinball_losses(output: Any, target: Any, levels: Sequence[float]) -> Tensor:
    """By sample and level. Its mean is least at the true quantiles."""
    quantiles, target = quantiles_and_targets(output, target, len(levels))
    errors: Tensor = target - quantiles
    return errors * (torch.tensor(levels, device=errors.device) - (errors < 0).float())
