"""From a file, a dict or what a run stored, plus overrides, to one finished tree."""

import itertools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from trainkit.config.interpolate import interpolate
from trainkit.config.merge import apply_override, merge
from trainkit.config.node import Budget, Node, Origin, from_plain, join, map_leaves
from trainkit.config.syntax import MAX_CHARACTERS, parse
from trainkit.errors import InputError, unreadable
from trainkit.files.layout import FRAMES

MAX_FILES = 100


@runtime_checkable
class _Array(Protocol):
    def tolist(self) -> Any: ...


def load_config(path: Path, overrides: Sequence[str] = ()) -> Node:
    return _finish(_with_bases(_read(path), (path.resolve(),), itertools.count()), overrides)


def dict_config(config: Mapping[str, Any], overrides: Sequence[str], text_for: Callable[[str, object], str]) -> Node:
    """A dict means what its YAML would, in the working folder. `text_for(key, value)` stands in for other values."""
    origin, budget = Origin("config", Path.cwd()), Budget()

    def convert(value: Any, key: str, depth: int) -> Node:
        budget.spend(origin.where, depth)
        if isinstance(value, Mapping):
            items = {_typed(name): item for name, item in value.items()}
            return Node({name: convert(item, join(key, name), depth + 1) for name, item in items.items()}, origin)
        if isinstance(value, list | tuple | range):
            return Node([convert(item, join(key, index), depth + 1) for index, item in enumerate(value)], origin)
        if (plain := _plain(value)) is not value:
            return convert(plain, key, depth + 1)
        if isinstance(value, int | float):
            return Node(value, origin, _typed(value))
        return Node(value if value is None or isinstance(value, str) else text_for(key, value), origin)

    return _finish(_with_bases(convert(config, "", 0), (), itertools.count()), overrides)


def stored_config(stored: Any, source: Path, overrides: Sequence[str] = ()) -> Node:
    """The config inside a checkpoint. It is data: never interpolated or merged, and with no place to write."""
    root = _mapping(from_plain(stored, Origin(str(source), Path.cwd(), trusted=False)))
    if isinstance(trainer := root.nearest("trainer").value, dict):
        trainer.pop("out", None)
    _follow_frames(root, source)
    return _finish(root, overrides)


def read_saved_config(path: Path) -> Any:
    """The values that a run wrote into its `config.yaml`."""
    return map_leaves(lambda item: item.replace("$${", "${") if isinstance(item, str) else item, _read(path).plain())


def absolute(path: str | os.PathLike[str], folder: Path) -> Path:
    return (folder / os.path.expanduser(path)).resolve()  # noqa: PTH111 (pathlib's raises on an unknown user)


def _plain(value: Any) -> Any:
    """For a path, and for the numbers and arrays of NumPy, torch and pandas. Anything else is given back."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if isinstance(value, _Array) and not isinstance(value, type) else value


def _typed(value: Any) -> str:
    return str(value).lower() if isinstance(_plain(value), bool) else str(value)


def _follow_frames(root: Node, source: Path) -> None:
    """A run's saved frames are in its folder or beside it, wherever that has moved."""
    for _, node in root.nearest("data").walk():
        if saved := isinstance(node.value, str) and re.search(rf"/({FRAMES}/[0-9a-f]{{16}}\.parquet)$", node.value):
            nearby = (folder / saved[1] for folder in source.resolve().parents[:3])
            node.value = str(next(filter(Path.is_file, nearby), node.value))


def _finish(root: Node, overrides: Sequence[str]) -> Node:
    problems = []
    for argument in overrides:
        try:
            apply_override(root, argument)
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError("\n".join(problems))
    return interpolate(root)


def _with_bases(root: Node, chain: tuple[Path, ...], counter: Iterator[int]) -> Node:
    """Layers are numbered as the files finish loading, so that a file is above its bases."""
    # A section whose lines are all commented out says nothing. To clear one, write null.
    root.value = {name: node for name, node in root.value.items() if node.text != ""}
    named = root.value.pop("base", None)
    merged = None
    if named and named.value is not None:
        named = interpolate(Node({"base": named}, root.origin)).value["base"]
        for item in named.value if isinstance(named.value, list) else [named]:
            if not isinstance(item.value, str):
                raise InputError(item.problem("base", "expected a file or a list of files"))
            base = absolute(item.value, item.origin.folder)
            if base in chain:
                cycle = " -> ".join(file.name for file in (*chain[chain.index(base) :], base))
                raise InputError(item.problem("base", f"the files form a cycle: {cycle}"))
            if not base.is_file():
                raise InputError(item.problem("base", f"there is no file {base}"))
            if next(counter) + len(chain) > 2 * MAX_FILES:
                raise InputError(item.problem("base", f"more than {MAX_FILES} base files"))
            merged = merge(merged, _with_bases(_read(Path(os.path.relpath(base))), (*chain, base), counter))
    layer = next(counter)
    for _, node in root.walk():
        node.origin = Origin(node.origin.where, node.origin.folder, layer)
    return merge(merged, root)


def _read(path: Path) -> Node:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise unreadable(path, error) from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 text; a config is a YAML file saved as UTF-8") from None
    folder = path.absolute().parent
    return _mapping(parse(text, lambda line: Origin(f"{path}:{line}", folder)))


def _mapping(root: Node) -> Node:
    if root.value is None:
        return Node({}, root.origin)
    if not isinstance(root.value, dict):
        raise InputError(root.problem("", "a config is a mapping of `key: value` lines, such as `data: ...`"))
    return root
