"""Metrics as the engine sees them: totals from each batch, and scores from the summed totals."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trainkit.engine.batches.batch import map_tensors, tensors_in
from trainkit.engine.devices.transfers import send_to_host
from trainkit.engine.protocols import Metric, TextMetric
from trainkit.engine.scoring.objective import LOSS, call_checked
from trainkit.engine.scoring.routing import Routed, as_routed
from trainkit.errors import InputError
from trainkit.registry import is_built_in

MetricTotals = dict[str, Any]

_MOST_SENT = 2**22  # values; beyond that, the CPU would take longer than the waits that it saves


class Scoring:
    def __init__(self, metrics: Any, device: torch.device) -> None:
        self.given = as_routed("metric", metrics)
        self.parts = []
        for part in self.given:
            metric = part.component
            if isinstance(metric, type) or not isinstance(metric, Metric):
                raise InputError(f"{part.name} needs the methods update(output, target) and compute(totals)", "metrics")
            if part.name == LOSS:
                raise InputError("the name loss is taken by the loss; give this metric another", "metrics")
            if isinstance(metric, torch.nn.Module):
                metric.to(device)
            is_torchmetric = hasattr(metric, "metric_state")
            self.parts.append(replace(part, component=_TorchMetric(metric)) if is_torchmetric else part)
        self.of_texts = {p.name: p.component for p in self.parts if isinstance(p.component, TextMetric)}
        self._unchecked = {p.name for p in self.parts if not is_built_in(p.component)}

    def update(self, output: Any, target: Any) -> dict[str, MetricTotals]:
        return self._update(self.parts, output, target)

    def update_later(self, output: Any, target: Any) -> Callable[[], dict[str, MetricTotals]]:
        """As `update`, for a step: call the result once that has waited for its device.

        Checking targets and picking rows would each be a wait, so the built-in metrics get a copy on the CPU.
        """
        away = [tensor for tensor in tensors_in(output) if not tensor.is_cpu]
        if not away or sum(map(Tensor.numel, away)) > _MOST_SENT:
            return self.update(output, target).copy
        later = [
            part for part in self.parts if is_built_in(part.component) and not isinstance(part.component, _TorchMetric)
        ]
        found = self._update([part for part in self.parts if all(part is not one for one in later)], output, target)
        sent = map_tensors(send_to_host, (output, target)) if later else (None, None)
        return lambda: found | self._update(later, *sent)

    def _update(self, parts: list[Routed], output: Any, target: Any) -> dict[str, MetricTotals]:
        found = {}
        with torch.no_grad():
            output = map_tensors(_detached, output) if isinstance(output, Tensor | Mapping | tuple) else output
            for part in parts:
                if part.name in self.of_texts:
                    continue
                picked, wanted, num_left = part.select(output, target)
                if num_left != 0:
                    found[part.name] = call_checked(part.name, part.component.update, picked, wanted)
                    if not isinstance(found[part.name], Mapping):
                        raise InputError(f"update() of {part.name} must return a dict of totals", "metrics")
                    if part.name in self._unchecked:
                        self._unchecked.remove(part.name)
                        _check_totals(part, found[part.name], picked, wanted)
        return found

    def update_texts(self, texts: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, MetricTotals]:
        return {name: metric.update(texts, references) for name, metric in self.of_texts.items()}

    def compute(self, totals: dict[str, MetricTotals]) -> dict[str, float]:
        """Nothing is written for training batches, so their scores lack the metrics of texts."""
        parts = [part for part in self.parts if part.name in totals or part.name not in self.of_texts]
        return {name: score for part in parts for name, score in _scores(part, totals).items()}

    def names(self, totals: dict[str, MetricTotals]) -> list[str]:
        """The keys that `compute` will give, from the totals of as little as one batch."""
        names: list[str] = []
        for part in self.parts:
            try:
                with warnings.catch_warnings(action="ignore"):
                    names += _scores(part, totals)
            except (ValueError, ZeroDivisionError):  # undefined on so few samples, as an AUROC on one class
                names.append(part.name)
        return names


def _check_totals(part: Routed, totals: MetricTotals, output: Any, target: Any) -> None:
    """A tensor with a value for each sample would be added to the next batch's. It grows when the batch does."""
    shapes = {
        key: value.shape for key, value in totals.items() if isinstance(value, Tensor | np.ndarray) and value.ndim
    }
    try:
        twice = part.component.update(*map_tensors(lambda t: torch.cat([t, t]), (output, target))) if shapes else {}
    except Exception:  # its inputs do not have the samples along their first dimension
        return
    if grown := [key for key, shape in shapes.items() if key in twice and twice[key].shape != shape]:
        raise InputError(
            f"{part.name} gives {grown[0]!r} a value for each sample, but tensors are summed over batches;"
            " put it in a list, as [values], to have them all in compute()",
            "metrics",
        )


def _scores(part: Routed, totals: dict[str, MetricTotals]) -> dict[str, float]:
    """A metric that computes a dict, or one value per class, gives the keys NAME/KEY."""
    result = part.component.compute(totals[part.name]) if part.name in totals else float("nan")
    if isinstance(result, Tensor) and result.numel() > 1:
        result = dict(enumerate(result.flatten()))
    if isinstance(result, Mapping):
        return {f"{part.name}/{key}": float(value) for key, value in result.items()}
    return {part.name: float(result)}


class _TorchMetric:
    """A torchmetrics object. States that add up are totals; for any other the batches are kept and replayed."""

    def __init__(self, metric: Any) -> None:
        self.metric = metric
        reductions = [getattr(reduce, "__name__", "") for reduce in metric._reductions.values()]
        self.adds_up = bool(reductions) and set(reductions) == {"dim_zero_sum"}

    def update(self, output: Any, target: Any) -> MetricTotals:
        if not self.adds_up:
            return {"batches": [(output, target)]}
        self.metric.reset()
        self.metric.update(output, target)
        return {name: value.clone() for name, value in self.metric.metric_state.items()}

    def compute(self, totals: MetricTotals) -> Any:
        self.metric.reset()
        if self.adds_up:
            for name, total in totals.items():
                setattr(self.metric, name, total.to(self.metric.device))
            self.metric._update_count = 1  # or it warns that it has seen no batch
        else:
            for batch in totals["batches"]:
                self.metric.update(*map_tensors(lambda tensor: tensor.to(self.metric.device), batch))
        return self.metric.compute()


def _detached(value: Any) -> Any:
    """Half precision is too coarse to add up errors in, and NumPy has no bfloat16."""
    if not isinstance(value, Tensor):
        return value
    return value.detach().float() if value.dtype in (torch.float16, torch.bfloat16) else value.detach()
