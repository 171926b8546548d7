"""Fills in `${other.key}` and `${env:NAME,default}`. `$${` stands for a literal `${`."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from trainkit.config.node import Budget, Node, join, map_leaves
from trainkit.config.syntax import MAX_CHARACTERS, scalar
from trainkit.errors import InputError, suggest

_REFERENCE = re.compile(r"\$\$\{|\$\{([^{}]*)\}|\$\{")


def interpolate(root: Node) -> Node:
    """Text from a checkpoint or run folder is left as it is."""
    resolver = _Resolver(root)
    resolved = resolver.resolve(root, "", (), 0)
    if resolver.problems:
        raise InputError("\n".join(dict.fromkeys(resolver.problems)))
    return resolved


def escaped(value: Any) -> Any:
    """Plain values, changed so that interpolating them gives them back."""
    return map_leaves(lambda item: item.replace("${", "$${") if isinstance(item, str) else item, value)


class _Resolver:
    def __init__(self, root: Node) -> None:
        self.root = root
        self.budget = Budget()
        self.problems: list[str] = []

    def resolve(self, node: Node, key: str, chain: tuple[str, ...], depth: int) -> Node:
        """`chain` holds the keys whose references led here."""
        self.budget.spend(node.origin.where, max(depth, len(chain)))
        if isinstance(node.value, dict | list):
            children = {
                name: self.resolve(child, join(key, name), chain, depth + 1) for name, child in node.children().items()
            }
            return replace(node, value=children if isinstance(node.value, dict) else list(children.values()))
        if not isinstance(node.value, str) or "${" not in node.value or not node.origin.trusted:
            return node
        try:
            if key in chain:
                raise _Unresolved("references form a cycle: " + " -> ".join([*chain[chain.index(key) :], key]))
            return self._fill(node, (*chain, key), depth)
        except _Unresolved as error:
            self.problems.append(node.problem(key, str(error)))
            return node

    def _fill(self, node: Node, chain: tuple[str, ...], depth: int) -> Node:
        origin, pieces, end, length = node.origin, [], 0, 0
        for match in _REFERENCE.finditer(node.value):
            if match[0] == "${":
                raise _Unresolved("${ is not closed, or holds another ${; write $${ for a literal one")
            found = Node("${", origin) if match[1] is None else self._find(match[1], node, chain, depth)
            if match.start() == 0:  # a path is relative to wherever its first part was written
                origin = replace(origin, folder=found.origin.folder, trusted=found.origin.trusted)
            if match[0] == node.value:
                return replace(found, origin=origin)
            if isinstance(found.value, dict | list):
                raise _Unresolved(f"{match[0]} is a list or mapping, which cannot be part of a text")
            pieces += [node.value[end : match.start()], found.text or str(found.value)]
            end, length = match.end(), length + len(pieces[-1])
            if length > MAX_CHARACTERS:
                raise InputError(node.problem(chain[-1], f"expands to more than {MAX_CHARACTERS:,} characters"))
        return Node("".join(pieces) + node.value[end:], origin)

    def _find(self, reference: str, node: Node, chain: tuple[str, ...], depth: int) -> Node:
        if reference.startswith("env:"):
            name, comma, default = (part.strip() for part in reference.removeprefix("env:").partition(","))
            if os.environ.get(name) or (name in os.environ and not comma):
                return scalar(os.environ[name], replace(node.origin, folder=Path.cwd()))
            if not comma:
                raise _Unresolved(
                    f"the environment variable {name} is not set; set it, or write ${{env:{name},DEFAULT}}"
                )
            return scalar(default, node.origin)
        target, key = self.root, ""
        for name in reference.strip().split("."):
            if isinstance(target.value, str):  # a reference to a mapping, on the way to a key inside it
                target = self.resolve(target, key, chain, depth)
            if name not in target.children():
                raise _Unresolved(f"${{{reference}}} names no key of this config; {suggest(name, target.children())}")
            target, key = target.children()[name], join(key, name)
        return self.resolve(target, key, chain, depth)


class _Unresolved(Exception):
    pass
