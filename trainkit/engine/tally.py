"""Sums over micro-batches, batches or a whole split. Nothing is divided until it is read."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trainkit.engine.objective import LOSS, Term
from trainkit.engine.scoring import Scoring, Totals


class Tally:
    def __init__(self) -> None:
        self.num_samples = 0
        self.terms: dict[str, Totals] = {}  # each a total and a count, as are the reports
        self.weights: dict[str, float] = {}
        self.metrics: dict[str, Totals] = {}
        self.reports: dict[str, Totals] = {}

    def add_terms(self, terms: Mapping[str, Term]) -> None:
        for name, term in terms.items():
            _add(self.terms, {name: {"total": term.total, "count": term.count}})
            self.weights[name] = term.weight

    def add_metrics(self, totals: Mapping[str, Totals]) -> None:
        _add(self.metrics, totals)

    def add_report(self, name: str, value: Tensor | float, num_samples: int) -> None:
        _add(self.reports, {name: {"total": value * num_samples, "count": num_samples}})

    def add(self, other: "Tally") -> None:
        self.num_samples += other.num_samples
        self.weights |= other.weights
        _add(self.terms, other.terms)
        _add(self.metrics, other.metrics)
        _add(self.reports, other.reports)

    def means(self) -> dict[str, Any]:
        """The loss, its terms and reported values, still as tensors on their device."""
        terms = {name: sums["total"] / divisor(sums["count"]) for name, sums in self.terms.items()}
        weighted = [mean * self.weights[name] for name, mean in terms.items() if self.weights[name]]
        reports = {name: sums["total"] / sums["count"] for name, sums in self.reports.items()}
        loss = {LOSS: sum(weighted)} if terms else {}
        return {**loss, **terms, **reports} | terms | loss

    def scores(self, scoring: Scoring | None = None) -> dict[str, float]:
        """As plain numbers, with the metrics if `scoring` is given. Where there is no loss it is NaN."""
        means = {name: float(value) for name, value in self.means().items()}
        return {LOSS: float("nan")} | means | (scoring.compute(self.metrics) if scoring else {})

    def state_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


def divisor(count: Tensor | float) -> Tensor | float:
    """A count of zero comes with a total of zero, and must give zero and not NaN."""
    return count + (count == 0)


def _add(into: dict[str, Totals], new: Mapping[str, Totals]) -> None:
    for name, totals in new.items():
        sums = into.setdefault(name, {})
        for key, value in totals.items():
            if isinstance(value, list):
                sums.setdefault(key, []).extend(value)
                continue
            if isinstance(value, np.ndarray | np.generic):
                value = torch.as_tensor(value)
            old = sums.get(key, 0)
            if isinstance(value, Tensor):
                # In float32, a long sum would depend on how the samples were batched. MPS has no float64.
                value = value.detach().double() if value.is_floating_point() and not value.is_mps else value.detach()
                old = old.to(value) if isinstance(old, Tensor) and old.device != value.device else old  # once resumed
            sums[key] = old + value
