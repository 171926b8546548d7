"""A config as a tree whose every value knows its origin."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trainkit.errors import InputError

MAX_DEPTH = 32
MAX_VALUES = 20_000

CODE = re.compile(r"(?P<module>.+\.py|[A-Za-z_][\w.]*):(?P<name>[A-Za-z_][\w.]*)")
"""A `type` that names code: `./file.py:Name` or `package.module:Name`."""


@dataclass(frozen=True)
class Origin:
    where: str  # `run.yaml:12`, or the argument
    folder: Path  # what a relative path is relative to
    layer: int = 0  # a source that wins over another has a higher layer
    trusted: bool = True  # false in a checkpoint or run folder, which may not name code


@dataclass
class Node:
    value: Any  # dict[str, Node], list[Node] or a scalar
    origin: Origin
    text: str | None = None  # an unquoted scalar as it was typed
    appends: bool = False  # a list that `+=` began, and that adds to the default list

    def plain(self, as_typed: bool = False) -> Any:
        """Ordinary Python values. With `as_typed`, numbers and booleans are the text that was written."""
        if isinstance(self.value, dict):
            return {key if as_typed else _key(key): item.plain(as_typed) for key, item in self.value.items()}
        if isinstance(self.value, list):
            return [item.plain(as_typed) for item in self.value]
        return self.text if as_typed and self.text is not None and self.value is not None else self.value

    def children(self) -> dict[str, "Node"]:
        if isinstance(self.value, list):
            return {str(index): item for index, item in enumerate(self.value)}
        return self.value if isinstance(self.value, dict) else {}

    def walk(self, key: str = "") -> Iterator[tuple[str, "Node"]]:
        yield key, self
        for name, child in self.children().items():
            yield from child.walk(join(key, name))

    def get(self, key: str) -> "Node | None":
        """The node at a dotted key, unless that is absent or null."""
        name, _, rest = key.partition(".")
        child = self.children().get(name)
        if child is None or child.value is None:
            return None
        return child.get(rest) if rest else child

    def nearest(self, key: str) -> "Node":
        """The node at a dotted key, or the closest one above it."""
        name, _, rest = key.partition(".")
        child = self.children().get(name)
        return child.nearest(rest) if child else self

    def expanded(self) -> "Node":
        """A bare name written out as `{type: name}`."""
        return replace(self, value={"type": self}, text=None) if isinstance(self.value, str) else self

    def problem(self, key: str, message: str) -> str:
        is_named = not key or self.origin.where.startswith(f"argument {key}=")
        return f"{self.origin.where}: {message}" if is_named else f"{self.origin.where} {key}: {message}"


class Budget:
    """Refuses a config that grows past the limits, through aliases and references too."""

    def __init__(self) -> None:
        self.num_values = 0

    def spend(self, where: str, depth: int) -> None:
        self.num_values += 1
        if depth > MAX_DEPTH:
            raise InputError(f"{where}: nested more than {MAX_DEPTH} levels deep, or an alias holds itself")
        if self.num_values > MAX_VALUES:
            raise InputError(
                f"{where}: more than {MAX_VALUES:,} values once aliases and references are expanded;"
                " keep long lists in a data file"
            )


def from_plain(value: Any, origin: Origin) -> Node:
    budget = Budget()

    def convert(item: Any, depth: int) -> Node:
        budget.spend(origin.where, depth)
        if isinstance(item, dict):
            return Node({str(key): convert(child, depth + 1) for key, child in item.items()}, origin)
        if isinstance(item, list | tuple):
            return Node([convert(child, depth + 1) for child in item], origin)
        if item is not None and not isinstance(item, str | int | float):
            raise InputError(f"{origin.where}: a config cannot hold a {type(item).__name__}")
        return Node(item, origin)

    return convert(value, 0)


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """Plain values, with the function applied to all that is no dict or list."""
    if isinstance(value, dict):
        return {key: map_leaves(function, item) for key, item in value.items()}
    return [map_leaves(function, item) for item in value] if isinstance(value, list) else function(value)


def join(key: str, name: object) -> str:
    return f"{key}.{name}" if key else str(name)


def _key(text: str) -> str | int:
    return int(text) if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) else text
