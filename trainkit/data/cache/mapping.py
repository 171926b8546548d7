"""Arrays that are mapped from a file, and that reach another process as the name of that file."""

import math
import mmap
from collections.abc import Sequence
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


class _Mapping(mmap.mmap):
    path: Path
    address: int


def mapped(path: Path, dtype: DTypeLike, shape: Sequence[int]) -> NDArray[Any]:
    """A plain, read-only array. It outlives its file."""
    if not math.prod(shape):
        return np.frombuffer(b"", dtype).reshape(shape)
    return _view(path, np.dtype(dtype), tuple(shape), 0, None)


def _view(path: Path, dtype: np.dtype[Any], shape: Sequence[int], offset: int, strides: Any) -> NDArray[Any]:
    with path.open("rb") as file:
        mapping = _Mapping(file.fileno(), 0, access=mmap.ACCESS_READ)
    mapping.path, mapping.address = path, np.frombuffer(mapping, np.uint8).ctypes.data
    ForkingPickler.register(np.ndarray, _reduce)
    return np.ndarray(shape, dtype, mapping, offset, strides)


def _reduce(array: NDArray[Any]) -> Any:
    """Also for a slice of a mapped array. Any other array, and one whose file is gone, is copied as usual."""
    base: Any = array
    while isinstance(base, np.ndarray):
        base = base.base
    if not (isinstance(base, _Mapping) and array.nbytes > mmap.PAGESIZE and base.path.exists()):
        return array.__reduce__()
    return _view, (base.path, array.dtype, array.shape, array.ctypes.data - base.address, array.strides)
