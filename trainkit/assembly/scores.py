"""Builds the losses and the metrics, and ties them and the model to the task's heads."""

from dataclasses import replace
from typing import Any

from torch import nn

from trainkit.assembly.spec import Experiment, Facts, Spec, built
from trainkit.engine.scoring.readout import attach
from trainkit.engine.scoring.routing import Route, Routed, default_name
from trainkit.errors import InputError, suggest
from trainkit.heads import ClassHead, ColumnsHead, Head, SetHead
from trainkit.heads.classes import ScoresClasses
from trainkit.heads.columns import mask_key
from trainkit.heads.quantiles import QuantileHead
from trainkit.heads.readout import HeadReadout
from trainkit.losses import Pinball
from trainkit.registry import NAME

_KIND_OF_LOSS = {nn.CrossEntropyLoss: "classes", nn.NLLLoss: "classes", nn.BCEWithLogitsLoss: "set"}


def build_scores(experiment: Experiment, facts: Facts, model: nn.Module, head: Head | None) -> tuple[Any, list[Routed]]:
    """The loss and the metrics."""
    if readout := HeadReadout.of(head):
        attach(model, readout)
    terms = [term for spec in experiment.all("loss") for term in _for_heads("loss", spec, facts, head)]
    metrics = [metric for spec in experiment.all("metrics") for metric in _for_heads("metric", spec, facts, head)]
    has_only_built_in = terms and all(spec.is_built_in for spec in experiment.all("loss"))
    if isinstance(head, QuantileHead) and has_only_built_in and Pinball not in (type(it.component) for it in terms):
        raise InputError("would train only the median of data.quantiles; use pinball, or leave it out", "loss")
    if isinstance(head, ColumnsHead):
        return terms or None, metrics
    return terms if isinstance(experiment.specs["loss"], list) else next(iter(terms), None), metrics


def check_dev_for_decisions(experiment: Experiment, head: Head | None, has_dev: bool) -> None:
    readout = HeadReadout.of(head)
    if readout and readout.needs_dev and not (has_dev and experiment.option("validate") is not False):
        is_calibrated = any(one.decisions.asked.calibrate for one in readout.deciding.values())
        key = "data.calibrate" if is_calibrated else "data.threshold"
        raise InputError("is fitted on dev, so it needs data.dev and validation; set data.dev: 0.2", key)


def component_name(kind: str, spec: Spec, component: Any) -> str:
    if NAME.fullmatch(spec.type):
        return spec.type
    return default_name(kind, component if isinstance(spec.factory, type) else spec.factory)


def _routed(kind: str, spec: Spec, facts: Facts, head: Head | None) -> Routed:
    component, extras = spec.build(facts), built(spec.extras, facts, spec.key)
    weight = extras.pop("weight", 1.0)
    if isinstance(component, ScoresClasses) and isinstance(head, ClassHead | SetHead):
        component.head = head
    return Routed(component, extras.get("name") or component_name(kind, spec, component), Route(**extras), weight)


def _for_heads(kind: str, spec: Spec, facts: Facts, head: Head | None) -> list[Routed]:
    """With several label columns, one for the column that its `output` names, or else one for each that it fits.

    The user's own, if it names no column, gets the outputs and the targets of all.
    """
    if not isinstance(head, ColumnsHead):
        return [_routed(kind, spec, facts, head)]
    named, label = spec.extras["output"].value, spec.extras["name"].value
    if str(named) not in head.heads and not spec.is_built_in:
        return [_routed(kind, spec, facts, head)]
    if named is not None and str(named) not in head.heads:
        fix = suggest(str(named), head.heads)
        raise InputError(f"{named!r} is no column of data.label; {fix}", f"{spec.key}.output")
    found = []
    for column in head.heads if named is None else [str(named)]:
        own = Facts(facts.offered | facts.get("label_columns")[column])
        if named is None and head.heads[column].kind not in _kinds_for(spec, own):
            continue
        one = _routed(kind, spec, own, head.heads[column])
        name = one.name if label and named is not None else f"{column}/{one.name}"
        found.append(replace(one, name=name, route=Route(name, column, column, mask_key(column))))
    if not found:
        raise InputError(f"{spec.type} fits none of the label columns; name one with the option output", spec.key)
    return found


def _kinds_for(spec: Spec, facts: Facts) -> tuple[str, ...]:
    """Of a built-in loss or metric."""
    component = replace(spec, settings={}).build(facts)
    if isinstance(component, ScoresClasses):
        return ("classes", "set") if component.takes_sets else ("classes",)
    return (_KIND_OF_LOSS.get(type(component), "numbers"),)
