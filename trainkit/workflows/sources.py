"""The files that a command's work rests on, and that its output must therefore never replace."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from trainkit.config.load import absolute, read_saved_config, stored_config
from trainkit.config.node import Node
from trainkit.data.readers.shards import is_glob, is_saved_dataset, shards_of, would_match
from trainkit.errors import InputError
from trainkit.files.layout import CONFIG, FILES
from trainkit.files.run_files import read_summary

Sources = Mapping[Path, str]
"""Files, folders and globs, each with the words for what it is."""


def sources_of_run(checkpoint: Path, config: Any, overrides: Sequence[str] = ()) -> dict[Path, str]:
    """The checkpoint, all that its config names, before and after the overrides, and the data of earlier runs."""
    root, named = stored_config(config, checkpoint), dict[Path, str]()
    for earlier in _earlier_configs(root):
        named |= named_by(earlier.nearest("data"), "data", "an earlier run")
    named |= named_by(stored_config(config, checkpoint, overrides)) | named_by(root) | _globs_of_splits(root)
    # A folder that holds the run is the whole project, and outputs belong in it.
    own = {path: what for path, what in named.items() if not checkpoint.resolve().is_relative_to(path)}
    return own | ({} if checkpoint.is_dir() else {checkpoint: "the checkpoint"})


def named_by(root: Node, key: str = "", run: str = "the run") -> dict[Path, str]:
    """Any text may be a file. Only a whole path is taken for a folder, since `data` may as well be a column."""
    found = {}
    for name, node in root.walk(key):
        if isinstance(node.value, str):
            with suppress(OSError, ValueError, RuntimeError):  # it cannot be a path
                path = absolute(node.value, node.origin.folder)
                if path.is_file() or (path.is_dir() and path.name and Path(node.value).is_absolute()):
                    found[path] = f"{run}'s {name}"
                elif is_glob(path) and Path(node.value).is_absolute():
                    found |= dict.fromkeys(shards_if_any(path), f"a shard of {run}'s {name}")
    return found


def _globs_of_splits(root: Node) -> dict[Path, str]:
    """Those of the data that a new file would join, as it would a folder of shards."""
    found = {}
    for name, node in root.walk():
        if re.match(r"data\.(train|dev|test)\b", name) and isinstance(node.value, str):
            with suppress(OSError, ValueError):  # it cannot be a path
                path = Path(node.value)
                if path.is_absolute() and not (path.is_file() or is_saved_dataset(path)) and shards_if_any(path):
                    found[path if is_glob(path) else path / "*"] = f"the run's {name}"
    return found


def _earlier_configs(root: Node) -> Iterator[Node]:
    """Along `trainer.init_from`, as far as those runs' folders are still there."""
    seen = set[Path]()
    with suppress(InputError, OSError, ValueError, LookupError, TypeError):
        while start := root.plain()["trainer"]["init_from"]:
            path = Path(start["path"] if isinstance(start, dict) else start)
            file = (path if path.is_dir() else path.parent) / CONFIG
            if file in seen or not file.is_file():
                return
            seen.add(file)
            yield (root := stored_config(read_saved_config(file), file))


def shards_if_any(path: Path) -> list[Path]:
    with suppress(InputError):  # its reader reports it
        return shards_of(path)
    return []


def refuse_to_replace(output: Path, sources: Sources, fix: str = "name another output") -> None:
    """Files are compared by identity, so a link or another spelling is no way round."""
    if not os.path.exists(output):  # noqa: PTH110 (pathlib's raises on a name that is too long)
        for source, what in sources.items():
            if is_glob(source) and would_match(source, Path(os.path.realpath(output))):
                raise InputError(f"{output} would become a shard of {what}, {source}; {fix}")
        return
    real = output.resolve()
    for source, what in sources.items():
        if source.is_dir() and real.is_relative_to(source):
            raise InputError(place=str(output), problem=f"it is in {what}, whose files are never replaced", fix=fix)
        if source.exists() and output.samefile(source):
            raise InputError(f"{output} is {what} too; {fix}")


def refuse_run_file(output: Path) -> None:
    real = output.resolve()
    if real.name in FILES and read_summary(real.parent):
        raise InputError(f"{output} is a file of the run in {real.parent}; name another output")
