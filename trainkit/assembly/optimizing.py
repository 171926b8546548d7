"""From a config's optimizers to objects: who gets which parameters, in which groups, under which schedule."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from trainkit.assembly.checker import Checker
from trainkit.assembly.kinds import EXTRAS
from trainkit.assembly.spec import Facts, Spec
from trainkit.config.node import Node
from trainkit.engine.update.optimizers import matching
from trainkit.errors import InputError, suggest
from trainkit.notes import note
from trainkit.signature import Option, signature_of

Parameters = Mapping[str, nn.Parameter]  # a tied weight under each of its names
Share = dict[nn.Parameter, None]  # a set that keeps its order


def check_groups(checker: Checker, spec: Spec, node: Node) -> None:
    """A group's options are those of its optimizer."""
    groups, checked = node.children().get("groups"), []
    for index, group in groups.children().items() if groups and not spec.extras["groups"].is_default else ():
        key, options = f"{spec.key}.groups.{index}", spec.options | {"params": EXTRAS["optimizer"]["params"]}
        if (params := group.children().get("params")) is None or not params.value:
            checker.complain(group, key, 'needs params, such as {params: "*.bias", weight_decay: 0}')
        for name, item in group.children().items():
            if name not in options and not signature_of(spec.factory).takes_any:
                checker.complain(item, f"{key}.{name}", f"unknown option; {suggest(name, options)}")
        found = {
            n: checker.setting(options.get(n, Option(n)), item, f"{key}.{n}") for n, item in group.children().items()
        }
        checked.append({name: setting.value for name, setting in found.items() if setting})
    if checked:
        spec.extras["groups"] = replace(spec.extras["groups"], value=checked)
    are_all_valid = spec.settings.keys() >= node.children().keys() - spec.extras.keys() - {"type"}
    if are_all_valid and spec.factory.__module__.startswith("torch.optim"):
        try:  # torch checks ranges in its constructors, not in its annotations
            spec.build(Facts({}), [nn.Parameter(torch.zeros(1, 1))])
        except InputError as error:
            newest = max(node.children().values() or [node], key=lambda item: item.origin.layer)
            checker.complain(newest, spec.key, error.message)


def build_optimizers(
    specs: list[Spec], scheduler: Spec | None, parameters: Parameters, facts: Facts
) -> tuple[dict[str, Any], list[Any]]:
    optimizers: dict[str, Any] = {}
    schedulers = []
    for index, (spec, share) in enumerate(zip(specs, _shares(specs, parameters), strict=True)):
        name = spec.extras["name"].value or str(index)
        if name in optimizers:
            raise InputError(f"two optimizers are called {name}; give each its own name", f"{spec.key}.name")
        groups = _groups(spec, {key: parameter for key, parameter in parameters.items() if parameter in share})
        is_plain = len(groups) == 1 and len(groups[0]) == 1  # a user's optimizer may know nothing of groups
        optimizers[name] = spec.build(facts, groups[0]["params"] if is_plain else groups)
        if schedule := spec.extras["scheduler"].value or scheduler:
            if not isinstance(schedule, Spec):
                raise InputError("expected a scheduler, such as {type: cosine}", f"{spec.key}.scheduler")
            if schedule.type.startswith("torch.") and "Plateau" not in schedule.type:
                note(f"{schedule.key} advances once a step, so its lengths count steps; built-in ones take epochs too")
            schedulers.append(schedule.build(facts, optimizers[name]))
    return optimizers, schedulers


def _picked(globs: Any, parameters: Parameters, key: str) -> Share:
    return dict.fromkeys(parameters[name] for name in matching(globs, parameters, key))


def _shares(specs: list[Spec], parameters: Parameters) -> list[Share]:
    globs = [spec.extras["params"].value for spec in specs]
    picked = [_picked(glob or [], parameters, f"{spec.key}.params") for spec, glob in zip(specs, globs, strict=True)]
    if sum(not glob for glob in globs) > 1:
        raise InputError("only one optimizer can take the rest; give the others `params`", "optimizer")
    rest = dict.fromkeys(p for p in parameters.values() if p.requires_grad and not any(p in share for share in picked))
    for spec, share in zip(specs, picked, strict=True):
        if not (share or rest):
            raise InputError("no trainable parameter is left for it", spec.key)
    return [share or rest for share in picked]


def _groups(spec: Spec, share: Parameters) -> list[dict[str, Any]]:
    """First those in no group, whose rate is the one that is printed. The first group to match wins."""
    groups, rest = [], list(dict.fromkeys(share.values()))
    for index, group in enumerate(spec.extras["groups"].value):
        key = f"{spec.key}.groups.{index}.params"
        picked = _picked(group["params"], share, key)
        if picked.keys().isdisjoint(rest):
            raise InputError("earlier groups have taken all that it matches; put it before them", key)
        groups.append(group | {"params": [parameter for parameter in rest if parameter in picked]})
        rest = [parameter for parameter in rest if parameter not in picked]
    return [{"params": rest}, *groups] if rest else groups
