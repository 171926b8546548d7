"""From a file, or from what a run stored, plus overrides, to one finished tree."""

import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from trainkit.config.interpolate import interpolate
from trainkit.config.merge import apply_override, merge
from trainkit.config.node import Node, Origin, from_plain, map_leaves
from trainkit.config.syntax import MAX_CHARACTERS, parse
from trainkit.errors import InputError, unreadable

MAX_FILES = 100


def load_config(path: Path, overrides: Sequence[str] = ()) -> Node:
    return _finish(_with_bases(path, (), itertools.count()), overrides)


def stored_config(stored: Any, source: Path, overrides: Sequence[str] = ()) -> Node:
    """The config inside a checkpoint. It is data: never interpolated or merged, and with no place to write."""
    root = _mapping(from_plain(stored, Origin(str(source), Path.cwd(), trusted=False)))
    if isinstance(trainer := root.nearest("trainer").value, dict):
        trainer.pop("out", None)
    return _finish(root, overrides)


def read_saved_config(path: Path) -> Any:
    """The values that a run wrote into its `config.yaml`."""
    return map_leaves(lambda item: item.replace("$${", "${") if isinstance(item, str) else item, _read(path).plain())


def absolute(path: str | os.PathLike[str], folder: Path) -> Path:
    return (folder / os.path.expanduser(path)).resolve()  # noqa: PTH111 (pathlib's raises on an unknown user)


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


def _with_bases(path: Path, parents: tuple[Path, ...], counter: Iterator[int]) -> Node:
    """Layers are numbered as the files finish loading, so that a file is above its bases."""
    root = _read(path)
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
            chain = (*parents, path.resolve())
            if base in chain:
                cycle = " -> ".join(file.name for file in (*chain[chain.index(base) :], base))
                raise InputError(item.problem("base", f"the files form a cycle: {cycle}"))
            if not base.is_file():
                raise InputError(item.problem("base", f"there is no file {base}"))
            if next(counter) + len(chain) > 2 * MAX_FILES:
                raise InputError(item.problem("base", f"more than {MAX_FILES} base files"))
            merged = merge(merged, _with_bases(Path(os.path.relpath(base)), chain, counter))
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
