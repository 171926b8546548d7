"""Fills in the sections that a config leaves to its task."""

from dataclasses import replace
from typing import Any

from trainkit.assembly.checker import Checker
from trainkit.assembly.kinds import EXTRAS
from trainkit.assembly.spec import Spec
from trainkit.config.merge import merge
from trainkit.config.node import Node, from_plain
from trainkit.data.task import Declared
from trainkit.registry import KINDS, components

_FOR_ANY_TASK = {"optimizer": {"type": "adam", "lr": 1e-3}}


def apply_defaults(checker: Checker, root: Node, data: Spec | None, fitted: dict[str, Any]) -> dict[str, Node]:
    """The config's sections. One with a `type` stands alone; one without changes the default component."""
    defaults: dict[str, Any] = {**_FOR_ANY_TASK, **Declared.by(data and data.factory).defaults, **fitted}
    origin = replace(root.nearest("data").origin, layer=-1, trusted=True)
    sections = dict(root.value)
    for name, default in from_plain(defaults, origin).children().items():
        given = sections.get(name)
        if name == "data" and data:
            _default_batching(checker, data, default)
        elif given is None:
            sections[name] = default
        elif given.appends:
            sections[name] = replace(
                given,
                value=[*(default.value if isinstance(default.value, list) else [default]), *given.value],
            )
        elif isinstance(given.value, dict) and "type" not in given.value:
            sections[name] = merge(default, given, name)
            named = given.value.get("name")
            if named and name in KINDS and str(named.value).lower() in components(name):
                checker.complain(
                    named, f"{name}.name", f"only labels it; to pick the {name}, write type: {named.value}"
                )
    return sections


def _default_batching(checker: Checker, data: Spec, defaults: Node) -> None:
    for name, node in defaults.children().items():
        is_open = name not in data.extras or data.extras[name].is_default
        if is_open and (setting := checker.setting(EXTRAS["data"][name], node, f"data.{name}")):
            data.extras[name] = setting
