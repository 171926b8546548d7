"""The files of a sharded checkpoint: one of safetensors for each process, with its rows of every sharded tensor.

The checkpoint's own file is an index. In the place of such a tensor it holds one on the meta device, which has a shape
and no values, and under `shards` it lists these, with the folder and the files' checksums.
"""

import re
import shutil
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from trainkit.engine.devices.dtensors import from_own_rows, own_rows
from trainkit.files.layout import SHARDS
from trainkit.system import sync

_FOLDER = re.compile(r"[0-9]+-[0-9a-f]{8}")  # the step, and a random part


def file_of(folder: Path, rank: int) -> Path:
    return folder / f"{rank}.safetensors"


def write_shard(file: Path, tensors: list[Tensor]) -> None:
    """Into the system's cache. It is on the disk only after `seal`."""
    file.parent.mkdir(parents=True, exist_ok=True)
    try:
        save_file({str(number): tensor for number, tensor in enumerate(tensors)}, file)
    except SafetensorError as error:
        raise OSError(str(error)) from error
    file.chmod(file.parent.stat().st_mode & 0o666)  # safetensors writes for the owner alone


def seal(file: Path) -> int:
    """Its checksum, once no power cut can lose it."""
    for path in (file, file.parent, file.parent.parent):
        sync(path)
    return _checksum(file)


def _checksum(file: Path) -> int:
    checksum = 0
    with file.open("rb") as opened:
        while block := opened.read(2**22):
            checksum = zlib.crc32(block, checksum)
    return checksum


def verified_files(index: Path, shards: Mapping[str, Any]) -> list[str]:
    """Raises ValueError or OSError unless each is as it was written, and they add up to the tensors of the index."""
    if not _FOLDER.fullmatch(shards["folder"]):
        raise ValueError("it names no folder of shards")
    folder = index.absolute().parent / SHARDS / shards["folder"]
    files, rows = [file_of(folder, rank) for rank in range(len(shards["checksums"]))], [0] * len(shards["tensors"])
    for file, checksum in zip(files, shards["checksums"], strict=True):
        if not file.is_file() or _checksum(file) != checksum:
            raise ValueError(f"its shard {file} is " + ("not as it was written" if file.exists() else "missing"))
        with safe_open(file, "pt") as opened:
            for number, tensor in enumerate(shards["tensors"]):
                count, *others = opened.get_slice(str(number)).get_shape()
                rows[number] += count * (others == list(tensor.shape[1:]))
    if rows != [len(tensor) for tensor in shards["tensors"]]:
        raise ValueError("its shards do not add up to its tensors")
    return list(map(str, files))


def reader(shards: Mapping[str, Any], mesh: Any = None) -> Callable[[Tensor], Tensor]:
    """Gives a tensor of the index its values: all of them, or with FSDP's mesh the rows of this process."""
    numbers = {id(tensor): number for number, tensor in enumerate(shards["tensors"])}
    done: dict[int, Tensor] = {}

    def read(tensor: Tensor) -> Tensor:
        if (number := numbers.get(id(tensor))) is None:
            return tensor
        if number not in done:
            rows = _rows(shards["files"], str(number), tensor, own_rows(len(tensor), mesh))
            done[number] = rows if mesh is None else from_own_rows(rows, tensor, mesh)
        return done[number]

    return read


def _rows(files: list[str], name: str, like: Tensor, wanted: range) -> Tensor:
    """A file is mapped for one tensor at a time, or all that was read would count as this process's memory."""
    found, first = torch.empty(len(wanted), *like.shape[1:], dtype=like.dtype), 0
    for file in files:
        if first >= wanted.stop:
            break
        with safe_open(file, "pt") as opened:
            count = (part := opened.get_slice(name)).get_shape()[0]
            if (start := max(wanted.start, first)) < (stop := min(wanted.stop, first + count)):
                found[start - wanted.start : stop - wanted.start] = part[start - first : stop - first]
        first += count
    return found


def remove_unused(parent: Path, just_saved: str | None = None) -> None:
    """The folders of shards that no checkpoint in `parent` names: those of older saves, and of unfinished ones."""
    if not (parent / SHARDS).is_dir() or (parent / SHARDS).is_symlink():
        return
    folders, used = [path for path in (parent / SHARDS).iterdir() if _FOLDER.fullmatch(path.name)], {just_saved}
    for path in parent.glob("*.pt") if folders else ():
        with suppress(Exception):  # it is one file, or damaged
            used.add(torch.load(path, "cpu", weights_only=True, mmap=True)["shards"]["folder"])
    for folder in folders:
        if folder.name not in used:
            shutil.rmtree(folder, ignore_errors=True)
    if folders:  # or it is not a run's
        with suppress(OSError):
            (parent / SHARDS).rmdir()
