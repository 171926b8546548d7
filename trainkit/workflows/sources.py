"""The files that a command's work rests on, and that its output must therefore never replace."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from trainkit.config.load import absolute, stored_config
from trainkit.config.node import Node
from trainkit.data.readers.shards import is_glob, shards_of
from trainkit.errors import InputError
from trainkit.files.layout import FILES
from trainkit.files.run_files import read_summary

Sources = Mapping[Path, str]
"""Files and folders, each with the words for what it is."""


def sources_of_run(checkpoint: Path, config: Any, overrides: Sequence[str] = ()) -> dict[Path, str]:
    """The checkpoint, and all that its config names, before and after the overrides."""
    named = named_by(stored_config(config, checkpoint, overrides)) | named_by(stored_config(config, checkpoint))
    # A folder that holds the run is the whole project, and outputs belong in it.
    own = {path: what for path, what in named.items() if not checkpoint.resolve().is_relative_to(path)}
    return own | ({} if checkpoint.is_dir() else {checkpoint: "the checkpoint"})


def named_by(root: Node, key: str = "") -> dict[Path, str]:
    """Any text may be a file. Only a whole path is taken for a folder, since `data` may as well be a column."""
    found = {}
    for name, node in root.walk(key):
        if isinstance(node.value, str):
            with suppress(OSError, ValueError, RuntimeError):  # it cannot be a path
                path = absolute(node.value, node.origin.folder)
                if path.is_file() or (path.is_dir() and path.name and Path(node.value).is_absolute()):
                    found[path] = f"the run's {name}"
                elif is_glob(path) and Path(node.value).is_absolute():
                    found |= dict.fromkeys(shards_if_any(path), f"a shard of the run's {name}")
    return found


def shards_if_any(path: Path) -> list[Path]:
    with suppress(InputError):  # its reader reports it
        return shards_of(path)
    return []


def refuse_to_replace(output: Path, sources: Sources, fix: str = "name another output") -> None:
    """Files are compared by identity, so a link or another spelling is no way round."""
    if not os.path.exists(output):  # noqa: PTH110 (pathlib's raises on a name that is too long)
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
