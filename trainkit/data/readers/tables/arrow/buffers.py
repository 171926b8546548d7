"""Values to and from Arrow, as buffers. Its own conversions import pandas, which takes half a second."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def from_numpy(array: NDArray[Any]) -> pa.Array:
    """Of numbers or truth values."""
    data = np.packbits(array, bitorder="little") if array.dtype == bool else np.ascontiguousarray(array)
    return pa.Array.from_buffers(pa.from_numpy_dtype(array.dtype), len(array), [None, pa.py_buffer(data)])


def to_numpy(array: pa.Array, dtype: type[np.generic]) -> NDArray[Any]:
    """Of an array without nulls. The result is read-only."""
    stored = array.cast(pa.uint8() if dtype is np.bool_ else pa.from_numpy_dtype(dtype))
    return np.frombuffer(stored.buffers()[1], dtype, stored.offset + len(stored))[stored.offset :]


def from_texts(texts: Sequence[str]) -> pa.Array:
    """A lone surrogate becomes its escape."""
    data = (joined := "".join(texts)).encode(errors="backslashreplace")
    parts = texts if len(data) == len(joined) else (text.encode(errors="backslashreplace") for text in texts)
    borders = np.append(0, np.fromiter(map(len, parts), np.int64, len(texts)).cumsum())
    buffers = [None, pa.py_buffer(borders), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers).cast(pa.string())


def from_bytes(data: bytes) -> pa.Array:
    """Of one cell."""
    buffers = [None, pa.py_buffer(np.array([0, len(data)], np.int64)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), 1, buffers)
