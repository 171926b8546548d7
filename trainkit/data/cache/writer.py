"""The arrays of an entry while they grow: in files, or else in memory."""

import errno
import os
import shutil
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from trainkit.data.cache.folder import most_bytes
from trainkit.data.cache.mapping import mapped

LEAST_FREE_BYTES = 2**28  # left on the disk, for checkpoints


@dataclass
class _Growing:
    dtype: np.dtype[Any]
    row_shape: tuple[int, ...]
    file_name: str
    file: BinaryIO | None = None
    memory: bytearray = field(default_factory=bytearray)
    num_rows: int = 0
    num_bytes: int = 0
    checksum: int = 0

    @property
    def shape(self) -> tuple[int, ...]:
        return self.num_rows, *self.row_shape


class Writer:
    """Without a `folder`, and from the first write that fails, it keeps the arrays in memory."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.failure: OSError | None = None
        self._arrays: dict[str, _Growing] = {}
        self._num_made = 0

    def append(self, name: str, chunk: NDArray[Any]) -> None:
        """Along the first axis. The first chunk, which may be empty, sets the type and the other axes."""
        if name not in self._arrays:
            self._arrays[name] = _Growing(chunk.dtype, chunk.shape[1:], f"{self._num_made}.bin")
            self._num_made += 1
        array = self._arrays[name]
        if (chunk.dtype, chunk.shape[1:]) != (array.dtype, array.row_shape):
            raise TypeError(f"{name} has rows of {array.dtype} {array.row_shape}, not {chunk.dtype} {chunk.shape[1:]}")
        data = np.ascontiguousarray(chunk).reshape(-1).view(np.uint8).data
        if self.folder:
            try:
                _write(self.folder, array, data)
            except OSError as error:
                self.move_to_memory(error)
        if not self.folder:
            array.memory += data
        array.num_rows += len(chunk)
        array.num_bytes += len(data)

    def take(self, name: str) -> NDArray[Any]:
        """What was appended, for a second pass. It is then no part of the entry, and its name is free."""
        array = self._arrays.pop(name)
        if not (self.folder and array.file):
            return _in_memory(array)
        with array.file:
            try:
                taken = mapped(self.folder / array.file_name, array.dtype, array.shape)
            except OSError:
                _read_back(self.folder, array)
                return _in_memory(array)
        with suppress(OSError):  # Windows keeps a file that is mapped
            (self.folder / array.file_name).unlink()
        return taken

    def room(self) -> int:
        """The bytes that it is fair to take, for arrays that the run could do without."""
        with suppress(OSError):
            if self.folder:
                return int(min(most_bytes(), shutil.disk_usage(self.folder).free) // 2)
        return 0

    def move_to_memory(self, failure: OSError) -> None:
        for array in self._arrays.values():
            if self.folder and array.num_bytes:
                _read_back(self.folder, array)
        self.close()
        self.folder, self.failure = None, failure

    def contents(self) -> dict[str, dict[str, Any]]:
        """What it takes to check and map each file."""
        return {
            name: {"file": one.file_name, "dtype": one.dtype.str, "shape": one.shape, "checksum": one.checksum}
            for name, one in self._arrays.items()
        }

    def arrays_in_memory(self) -> dict[str, NDArray[Any]]:
        return {name: _in_memory(array) for name, array in self._arrays.items()}

    def close(self) -> None:
        for array in self._arrays.values():
            if array.file:
                array.file.close()
                array.file = None


def _write(folder: Path, array: _Growing, data: memoryview) -> None:
    if shutil.disk_usage(folder).free < len(data) + LEAST_FREE_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    array.file = array.file or (folder / array.file_name).open("x+b", buffering=0)
    array.checksum = zlib.crc32(data, array.checksum)
    while data:
        data = data[array.file.write(data) :]


def _read_back(folder: Path, array: _Growing) -> None:
    """Through the open file if there is one, since it may have lost its name."""
    with array.file or (folder / array.file_name).open("rb") as file:
        file.seek(0)
        array.memory = bytearray(file.read())
    del array.memory[array.num_bytes :]


def _in_memory(array: _Growing) -> NDArray[Any]:
    whole = np.frombuffer(array.memory, array.dtype).reshape(array.shape)
    whole.flags.writeable = False  # like a mapped one
    return whole
