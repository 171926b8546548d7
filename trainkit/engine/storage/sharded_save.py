"""A save in which each process writes its own shards, and which training does not wait for."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from trainkit.engine.devices.dtensors import is_split_by_rows
from trainkit.engine.devices.group import Group, SharedError
from trainkit.engine.storage import shards
from trainkit.engine.storage.checkpoint import SHARDED_FORMAT, OnHost, storable, write_checkpoint
from trainkit.errors import InputError, RunError
from trainkit.files.layout import LOCK, SHARDS
from trainkit.files.writing import writing


def check_shared(folder: Path, group: Group) -> None:
    """After the first process has locked it."""
    if group.any((folder / SHARDS).is_symlink()):
        raise InputError(f"{folder / SHARDS} is a link, which a run never writes through; copy it in", "trainer.out")
    if group.any(not group.is_first and not (folder / LOCK).exists()):
        problem = f"needs {folder} on a disk that all machines share, and one of them does not see it"
        raise InputError(problem, "trainer.sharded_checkpoints")


class ShardedSave:
    """Every process must make the same calls. The checkpoint exists once `finish` has renamed its index.

    Making one takes a copy of the state: from a device into main memory, and from the CPU into the system's cache of
    the file, so that the process needs no more memory. A thread does the rest.
    """

    def __init__(self, path: Path, checkpoint: dict[str, Any], group: Group, keep_as: Path | None = None) -> None:
        self._path, self._keep_as, self._group = path, keep_as, group
        self._on_host, self._seen = OnHost(), dict[int, Tensor]()
        self._addresses: set[int] = set()
        self._own: list[Tensor] = []
        name = group.from_first(lambda: f"{checkpoint['step']}-{secrets.token_hex(4)}")
        index = storable(checkpoint, self._set_aside) | {"format": SHARDED_FORMAT}
        index["shards"] = {"folder": name, "tensors": list(self._seen.values())}
        self._index = storable(index, _copied) if group.is_first else {}  # training changes the rest too
        self._file = shards.file_of(path.parent / SHARDS / name, group.rank)
        self._error: str | None = None
        if all(tensor.is_cpu for tensor in self._own):
            self._attempt(self._write)
        else:
            self._own = [tensor.to("cpu", copy=True) for tensor in self._own]
        thread = ThreadPoolExecutor(1)
        self._checksum = thread.submit(self._attempt, self._complete)
        thread.shutdown(wait=False)

    def is_written(self) -> bool:
        """By all processes, so that `finish` need not wait."""
        return not self._group.any(not self._checksum.done())

    def finish(self) -> None:
        checksums, errors = zip(*self._group.gather((self._checksum.result(), self._error)), strict=True)
        if error := self._group.from_first(lambda: self._conclude(list(checksums), next(filter(None, errors), None))):
            raise SharedError(error)

    def _set_aside(self, tensor: Any) -> Tensor | None:
        if not is_split_by_rows(tensor):
            return self._on_host(tensor)
        if id(tensor) not in self._seen:
            self._seen[id(tensor)] = torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")
            own = tensor.detach().to_local().contiguous()
            # safetensors refuses tensors that share memory, as tied weights do.
            self._own.append(own.clone() if own.untyped_storage().data_ptr() in self._addresses else own)
            self._addresses.add(own.untyped_storage().data_ptr())
        return self._seen[id(tensor)]

    def _write(self) -> None:
        own, self._own = self._own, []
        shards.write_shard(self._file, own)

    def _complete(self) -> int:
        if self._own:
            self._write()
        return shards.seal(self._file)

    def _attempt(self, work: Any) -> Any:
        """An error waits for `finish`, where all processes learn of it."""
        try:
            with writing(self._file):
                return None if self._error else work()
        except RunError as error:
            self._error = str(error)

    def _conclude(self, checksums: list[int], error: str | None) -> str | None:
        if not error:
            self._index["shards"]["checksums"] = checksums
            try:
                write_checkpoint(self._path, self._index, self._keep_as)
            except RunError as failure:
                error = str(failure)
        shards.remove_unused(self._path.parent, None if error else self._file.parent.name)
        return error


def _copied(tensor: Tensor) -> Tensor:
    return tensor if tensor.is_meta else tensor.detach().clone()
