"""A fitted state in an entry: its tensors as arrays, and the rest as plain values."""

from collections.abc import Mapping
from itertools import count
from typing import Any

import torch

from trainkit.data.cache.entries import Entry
from trainkit.data.cache.writer import Writer


def put_state(out: Writer, state: Mapping[str, Any]) -> Any:
    """Gives the entry's values. Each container is tagged with its type, so that no data can pass for a tensor."""
    numbers = count()

    def plain(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            out.append(name := str(next(numbers)), value.numpy())
            return ["tensor", name]
        if isinstance(value, Mapping):
            return {key: plain(item) for key, item in value.items()}
        return [type(value).__name__, *map(plain, value)] if isinstance(value, list | tuple) else value

    return plain(state)


def state_in(entry: Entry) -> Any:
    def whole(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: whole(item) for key, item in value.items()}
        if not isinstance(value, list):
            return value
        kind, *items = value
        if kind == "tensor":
            return torch.from_numpy(entry.arrays[items[0]].copy())
        return tuple(map(whole, items)) if kind == "tuple" else list(map(whole, items))

    return whole(entry.values)
