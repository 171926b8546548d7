"""Between an option's value in a config and in Python: paths, tensors, and the plain form that is saved."""

import dataclasses
import enum
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePath
from typing import Any

import torch

from trainkit.config.load import absolute
from trainkit.config.node import Node
from trainkit.registry import NameOrFolder
from trainkit.signature import Option


class NotPlainError(Exception):
    pass


def with_absolute_paths(node: Node, option: Option, guess: bool) -> Node:
    """With `guess`, also text that is no `Path` by annotation, if it starts with ./ or is a file's name."""
    if isinstance(node.value, dict):
        value: Any = {name: with_absolute_paths(item, option.field(name), guess) for name, item in node.value.items()}
    elif isinstance(node.value, list):
        value = [with_absolute_paths(item, option, guess) for item in node.value]
    elif isinstance(node.value, str) and _is_path(node.value, node.origin.folder, option, guess):
        value = str(absolute(node.value, node.origin.folder))
    elif node.text and node.value is not None and option.mentions(PurePath) and not option.mentions(int, float, bool):
        value = str(absolute(node.text, node.origin.folder))  # a folder called 2024
    else:
        return node
    return dataclasses.replace(node, value=value, text=None)


def _is_path(text: str, folder: Path, option: Option, guess: bool) -> bool:
    if not text or "://" in text or "\0" in text or (os.path.isabs(text) and not option.mentions(PurePath)):  # noqa: PTH117
        return False
    if option.mentions(PurePath, os.PathLike):
        return True
    if option.mentions(NameOrFolder):
        return text.startswith(("./", "../", "~")) or os.path.isdir(folder / text)  # noqa: PTH112
    could_be = bool(text.strip("./")) and ("/" in text or "." in text)  # a bare word, such as train, never is
    return guess and (text.startswith(("./", "../")) or (could_be and os.path.lexists(folder / text)))


def readings(node: Node, option: Option) -> list[Any]:
    """The ways to read a value, best first: as YAML types it, as it was typed, and as a tensor."""
    found = [node.plain(), node.plain(as_typed=True)]
    if isinstance(node.value, list) and option.mentions(torch.Tensor):
        with suppress(TypeError, ValueError):
            found.insert(1, torch.tensor(found[0], dtype=torch.get_default_dtype()))
    return found


def plain(value: Any) -> Any:
    """What a config would hold for a value. Raises NotPlainError for an object."""
    if isinstance(value, enum.Enum):
        return plain(value.value)
    if type(value) in (type(None), bool, int, float, str):
        return value
    if isinstance(value, PurePath):
        return str(value)
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Mapping) and all(type(key) in (str, int) for key in value):
        return {key: plain(item) for key, item in value.items()}
    raise NotPlainError
