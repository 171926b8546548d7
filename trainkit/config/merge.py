"""How a later source changes an earlier one: `base` files, and overrides from the command line."""

import re
from dataclasses import replace
from pathlib import Path

from trainkit.config.node import CODE, MAX_DEPTH, Node, Origin, join
from trainkit.config.syntax import parse
from trainkit.errors import InputError, counted, cut, suggest
from trainkit.registry import NAME

COMMAND_LINE = 1_000_000
"""The layer of every override. They share one, so that their order does not decide what is inherited."""

_COMPONENT_SECTIONS = ("data", "model", "loss", "optimizer", "scheduler")
_OVERRIDE = re.compile(r"~(?P<removed>[^=\s]+)|(?P<key>[^=~\s][^=\s]*?)(?P<sign>\+?=)(?P<value>.*)", re.DOTALL)


class Placed(str):
    """An override that was written elsewhere. Errors name that place, and paths are relative to it."""

    origin: Origin


def placed(argument: str, origin: Origin) -> Placed:
    override = Placed(argument)
    override.origin = replace(origin, layer=COMMAND_LINE)
    return override


def merge(old: Node | None, new: Node, key: str = "") -> Node:
    """Mappings merge key by key. Anything else, lists included, is replaced."""
    if old is None:
        return new
    if key in _COMPONENT_SECTIONS or "type" in old.children() or "type" in new.children():
        before, after = _as_component(old), _as_component(new)
    else:
        before, after = old, new
    if not (isinstance(before.value, dict) and isinstance(after.value, dict)):
        # A type that is only repeated keeps its layer: the options below it are not from another type.
        return old if key.endswith(".type") and old.value == new.value else new
    merged = dict(before.value)
    for name, child in after.value.items():
        merged[name] = merge(merged.get(name), child, join(key, name))
    return replace(after, value=merged)


def apply_override(root: Node, argument: str) -> None:
    """Apply `a.b=1`, `a.0.b=1`, `a+=1` or `~a`."""
    match = _OVERRIDE.fullmatch(argument)
    origin = Origin(f"argument {cut(argument, 60)}", Path.cwd(), COMMAND_LINE)
    origin = argument.origin if isinstance(argument, Placed) else origin
    if not match:
        forms = "KEY=VALUE, KEY+=VALUE or ~KEY, with no space around = or between values"
        raise InputError(f"{origin.where}: an override is {forms}")
    key = match["removed"] or match["key"]
    *path, last = key.split(".")
    if len(path) >= MAX_DEPTH or not all([*path, last]):
        raise InputError(f"{origin.where}: a key is up to {MAX_DEPTH} names with one dot between them")
    parent = root
    for depth, name in enumerate(path):
        parent = _descend(parent, name, origin, ".".join(path[:depth]))
    slot = _slot(parent, last, origin, ".".join(path))
    old = parent.children().get(str(slot))
    if match["removed"]:
        if parent is root:  # null, not absent, so that a task's default does not come back
            parent.value[slot] = Node(None, origin)
        elif old is None:
            raise InputError(f"{origin.where}: {key} is not set; {suggest(last, parent.children())}")
        else:
            del parent.value[slot]
        return
    new = _parse_value(match["value"], origin)
    parent.value[slot] = _appended(old, new) if match["sign"] == "+=" else merge(old, new, key)


def _parse_value(text: str, origin: Origin) -> Node:
    if text.startswith(("*", "@", "%")) or text in (" ", ",", "|"):  # a glob or a delimiter, which YAML would not take
        return Node(text, origin)
    return parse(text, lambda line: origin)


def _as_component(node: Node) -> Node:
    is_name = isinstance(node.value, str) and (NAME.fullmatch(node.value) or CODE.fullmatch(node.value))
    return node.expanded() if is_name else node


def _appended(old: Node | None, new: Node) -> Node:
    added = new.value if isinstance(new.value, list) else [new]
    if old is None or old.value is None:
        return Node(added, new.origin, appends=old is None)
    return replace(old, value=[*(old.value if isinstance(old.value, list) else [old]), *added], text=None)


def _slot(parent: Node, name: str, origin: Origin, key: str) -> str | int:
    if isinstance(parent.value, dict):
        return name
    if name not in parent.children():
        raise InputError(
            f"{origin.where}: {key} is a list of {counted(len(parent.value), 'item')}, numbered from 0,"
            f" so it has no {name!r}; {key}+=VALUE adds one"
        )
    return int(name)


def _descend(parent: Node, name: str, origin: Origin, key: str) -> Node:
    slot = _slot(parent, name, origin, key)
    child = _as_component(parent.children().get(name) or Node(None, origin))
    if child.value is None:
        child = Node({}, origin)
    elif not isinstance(child.value, dict | list):
        raise InputError(f"{origin.where}: {join(key, name)} is {child.value!r}, which has no keys to set")
    parent.value[slot] = child
    return child
