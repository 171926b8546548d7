"""Sums over micro-batches, batches or a whole split. Nothing is divided until it is read."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trainkit.engine.batches.batch import map_tensors
from trainkit.engine.devices.group import Group
from trainkit.engine.scoring.metrics import MetricTotals, Scoring
from trainkit.engine.scoring.objective import LOSS, Term


class Totals:
    """Checkpoints store the attributes under these names."""

    def __init__(self) -> None:
        self.num_samples = 0
        self.terms: dict[str, MetricTotals] = {}  # each a total and a count, as are the reports
        self.weights: dict[str, float] = {}
        self.metrics: dict[str, MetricTotals] = {}
        self.reports: dict[str, MetricTotals] = {}

    def add_terms(self, terms: Mapping[str, Term]) -> None:
        for name, term in terms.items():
            _add_mean(self.terms, name, term.total, term.count)
            self.weights[name] = term.weight

    def add_metrics(self, totals: Mapping[str, MetricTotals]) -> None:
        for name, new in totals.items():
            sums = self.metrics.setdefault(name, {})
            for key, value in new.items():
                if isinstance(value, list):
                    sums.setdefault(key, []).extend(value)
                else:
                    is_numpy = isinstance(value, np.ndarray | np.generic)
                    sums[key] = _plus(sums.get(key, 0), torch.as_tensor(value) if is_numpy else value)

    def add_report(self, name: str, value: Tensor | float, num_samples: int) -> None:
        _add_mean(self.reports, name, value * num_samples, num_samples)

    def add(self, other: "Totals") -> None:
        self.num_samples += other.num_samples
        self.weights.update(other.weights)
        for name, sums in other.terms.items():
            _add_mean(self.terms, name, sums["total"], sums["count"])
        for name, sums in other.reports.items():
            _add_mean(self.reports, name, sums["total"], sums["count"])
        if other.metrics:
            self.add_metrics(other.metrics)

    def over(self, group: Group) -> "Totals":
        """The sum over all processes, in the order of their samples."""
        if group.size == 1:
            return self
        whole, part = Totals(), Totals()
        for state in group.gather(map_tensors(lambda tensor: tensor.to("cpu"), self.state_dict())):
            part.load_state_dict(state)
            whole.add(part)
        return whole

    def loss(self) -> Any:
        """The weighted sum of the terms."""
        loss: Any = 0.0
        for name, sums in self.terms.items():
            if weight := self.weights[name]:
                loss = loss + sums["total"] / divisor(sums["count"]) * weight
        return loss

    def means(self, prefix: str = "") -> dict[str, Any]:
        """The loss, its terms and reported values. On a GPU they are still tensors."""
        means = {prefix + LOSS: self.loss()} if self.terms else {}
        for kind in (self.terms, self.reports):
            for name, sums in kind.items():
                if prefix + name not in means:
                    means[prefix + name] = sums["total"] / divisor(sums["count"])
        return means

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


def _add_mean(into: dict[str, MetricTotals], name: str, total: Any, count: Any) -> None:
    """On a CPU, reading a number is cheaper than any arithmetic on its tensor."""
    if type(total) is not float and isinstance(total, Tensor) and total.is_cpu:
        total = total.item()
    if type(count) is not int and isinstance(count, Tensor) and count.is_cpu:
        count = count.item()
    if old := into.get(name):
        total, count = _plus(old["total"], total), _plus(old["count"], count)
    elif type(total) is not float:
        total = _plus(0, total)
    into[name] = {"total": total, "count": count}


def _plus(old: Any, value: Any) -> Any:
    if type(value) not in (float, int) and isinstance(value, Tensor):
        # In float32, a long sum would depend on how the samples were batched. MPS has no float64.
        value = value.detach().double() if value.is_floating_point() and not value.is_mps else value.detach()
        old = old.to(value) if isinstance(old, Tensor) and old.device != value.device else old  # once resumed
    return old + value
