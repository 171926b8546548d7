"""Checks an optimizer's options and those of its groups."""

from dataclasses import replace

import torch
from torch import nn

from trainkit.assembly.checking.checker import Checker
from trainkit.assembly.kinds import EXTRAS, SELECTORS
from trainkit.assembly.spec import Facts, Spec
from trainkit.config.node import Node
from trainkit.errors import InputError, suggest
from trainkit.signature import Option, signature_of


def check_groups(checker: Checker, spec: Spec, node: Node) -> None:
    """A group's options are those of its optimizer."""
    groups, checked = node.children().get("groups"), []
    for index, group in groups.children().items() if groups and not spec.extras["groups"].is_default else ():
        key, options = f"{spec.key}.groups.{index}", spec.options | {n: EXTRAS["optimizer"][n] for n in SELECTORS}
        if not any(item.value not in (None, "", []) for name, item in group.children().items() if name in SELECTORS):
            checker.complain(group, key, 'needs params or ndim, such as {params: "*.bias", weight_decay: 0}')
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
