"""One sample of any form: its parts, its numbers, what identifies it, and a line that describes it."""

import pickle
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from trainkit.data.survey.survey import digest
from trainkit.engine.batches.batch import Batch, TargetKey, split_target
from trainkit.errors import InputError, cut


def described(value: Any) -> str:
    if isinstance(value, Mapping):
        return cut("{" + ", ".join(f"{key}: {described(item)}" for key, item in value.items()) + "}", 400)
    if isinstance(value, tuple):
        return cut("(" + ", ".join(map(described, value)) + ")", 400)
    if not isinstance(value, torch.Tensor | np.ndarray) or (array := as_array(value)) is None:
        return cut(repr(value))
    if not array.ndim:
        return f"{array.item():.6g}"
    kind = f"{str(value.dtype).removeprefix('torch.')} {tuple(array.shape)}"
    if array.size <= 16:
        return f"{kind} [{' '.join(format(one, '.3g' if array.dtype.kind == 'f' else 'd') for one in array.flat)}]"
    return f"{kind} from {array.min().item():.3g} to {array.max().item():.3g}, mean {array.mean():.3g}"


def parts_of_sample(sample: Any, key: TargetKey) -> Batch:
    try:
        return split_target(sample, key)
    except InputError:  # the target may come into being in `collate`
        return Batch(sample, None, 1)


def as_array(value: Any) -> NDArray[Any] | None:
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu().float() if value.dtype is torch.bfloat16 else value.detach().cpu()
    elif not isinstance(value, np.ndarray | np.generic | list | int | float):
        return None
    with suppress(TypeError, ValueError, RuntimeError):  # ragged or sparse
        return array if (array := np.asarray(value)).dtype.kind in "fiub" else None
    return None


def _leaves(value: Any) -> Iterator[Any]:
    if (array := as_array(value)) is not None:
        yield array
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(item)
    else:
        yield value


def arrays_in(value: Any) -> Iterator[NDArray[Any]]:
    return (leaf for leaf in _leaves(value) if isinstance(leaf, np.ndarray) and leaf.dtype.kind in "fiub")


def identity(value: Any) -> bytes | None:
    with suppress(pickle.PicklingError, TypeError, AttributeError):
        leaves = [(leaf.shape, leaf.tobytes()) if isinstance(leaf, np.ndarray) else leaf for leaf in _leaves(value)]
        return digest(b"".join(map(pickle.dumps, leaves)))
    return None
