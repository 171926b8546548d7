"""The checkpoint file: one dict that torch's restricted loader opens. `docs/formats.md` lists its keys."""

import pickle
import warnings
import zipfile
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from trainkit.engine.devices.dtensors import is_shard
from trainkit.engine.devices.group import ALONE, Group
from trainkit.engine.storage import shards
from trainkit.errors import InputError
from trainkit.files.writing import replacing

FORMAT, SHARDED_FORMAT = 1, 2  # all in one file; an index, with shards in files beside it

_KEYS = {"model": dict, "loss": dict, "attributes": dict, "config": dict, "data": dict, "step": int}
_SCALARS = (type(None), bool, float, complex, str, torch.dtype, torch.device, torch.Size)


class DamagedError(InputError):
    """The file cannot be trusted, though an older one may be."""


def write_checkpoint(path: Path, checkpoint: dict[str, Any], keep_as: Path | None = None, group: Group = ALONE) -> None:
    """Every process of the group must call it, and the first writes."""
    stored = storable(checkpoint, OnHost())
    if not group.is_first:
        return
    with replacing(path, keep_as) as file:
        try:
            torch.save(stored, file)
        except RuntimeError as error:  # torch hides the write that failed behind an error of its own
            raise error.__context__ if isinstance(error.__context__, OSError) else error from None


class OnHost:
    """Whole and on the CPU, so that the file opens on any machine. Tied weights stay one tensor."""

    def __init__(self) -> None:
        self._copies: dict[Any, Tensor] = {}

    def __call__(self, tensor: Any) -> Tensor | None:
        if is_shard(tensor):
            joined: Tensor = tensor.full_tensor()
            return joined.cpu() if tensor.device_mesh.get_rank() == 0 else None
        if tensor.is_meta:
            return tensor  # type: ignore[no-any-return]
        if tensor.is_cpu or tensor.layout is not torch.strided:
            return tensor.contiguous() if _is_expanded(tensor) else tensor.cpu()  # type: ignore[no-any-return]
        if (view := (tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride())) not in self._copies:
            self._copies[view] = tensor.detach().cpu()
        return self._copies[view]


def storable(value: Any, convert: Callable[[Any], Any] = lambda tensor: tensor, key: str = "") -> Any:
    """The value with its tensors converted, or an error if it would save without complaint and then fail to load."""
    kind = type(value)
    if kind in (Tensor, nn.Parameter) or is_shard(value):
        return convert(value)
    if kind in _SCALARS or (kind is int and value.bit_length() < 2000) or (kind is bytes and value):
        return value
    if kind in (list, tuple, set):
        return kind(storable(item, convert, f"{key}.{index}") for index, item in enumerate(value))
    if kind in (dict, OrderedDict, Counter):
        items: Any = kind(
            {storable(name, key=key): storable(item, convert, f"{key}.{name}") for name, item in value.items()}
        )
        if hasattr(value, "_metadata"):  # the versions of a state_dict's modules
            items._metadata = value._metadata
        return items
    raise InputError(
        f"cannot save {key.lstrip('.')}: a checkpoint could not load its {kind.__module__}.{kind.__qualname__}"
        " back; use tensors, and Python's own numbers, text, lists and dicts"
    )


def read_checkpoint(path: Path, mapped: bool = False) -> dict[str, Any]:
    """The tensors of a sharded one have no values until `with_shards` reads them."""
    stored = read_file(path, mapped)
    if not isinstance(stored, dict) or type(stored.get("format")) is not int:
        raise DamagedError(f"{path} is not a trainkit checkpoint; plain weights go in trainer.init_from")
    if any(not isinstance(stored.get(key), kind) for key, kind in _KEYS.items()):
        raise DamagedError(f"{path} is damaged: it lacks part of what a checkpoint holds")
    return stored


def with_shards(stored: Any, keys: Sequence[str] = ("model", "loss"), mesh: Any = None) -> Any:
    """A sharded checkpoint with the values of these keys read: whole, or as this process's part of FSDP's mesh."""
    if not is_sharded(stored):
        return stored
    read = shards.reader(stored["shards"], mesh)
    return stored | {key: storable(stored[key], read) for key in keys if key in stored}


def is_sharded(stored: Any) -> bool:
    return isinstance(stored, dict) and type(version := stored.get("format")) is int and version == SHARDED_FORMAT


def read_file(path: Path, mapped: bool = False) -> Any:
    """Any file that `torch.save` wrote, checked for damage and loaded without running code.

    The tensors of a `mapped` one take memory only as they are read.
    """
    try:
        with path.open("rb") as file:
            if file.read(4) != b"PK\x03\x04":
                raise DamagedError(f"{path} is not a checkpoint, or its start is damaged")
            with zipfile.ZipFile(file) as archive:
                if sum(member.file_size for member in archive.infolist()) > path.stat().st_size:
                    raise DamagedError(f"{path} is not a checkpoint: it is a compressed archive; unpack it")
                if archive.testzip():  # torch.load verifies no checksum
                    raise DamagedError(f"{path} is damaged: its contents do not match their checksum")
            file.seek(0)
            with warnings.catch_warnings(action="ignore"):
                stored = torch.load(path if mapped else file, map_location="cpu", weights_only=True, mmap=mapped)
    except InputError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except pickle.UnpicklingError:
        raise DamagedError(f"{path} holds Python objects, which could run code; save a plain state_dict") from None
    except Exception:  # damage shows up as any of a dozen errors in zipfile and torch
        raise DamagedError(f"{path} is damaged or cut short, or is not a checkpoint") from None
    version = stored.get("format") if isinstance(stored, dict) else None
    if type(version) is int and version > SHARDED_FORMAT:
        raise InputError(
            f"{path} has format {version}, and this trainkit reads up to format {SHARDED_FORMAT}; upgrade it"
        )
    if any(map(_is_expanded, _tensors(stored))):
        raise DamagedError(f"{path} is damaged: a tensor's shape is larger than the bytes stored for it")
    if is_sharded(stored):
        try:
            stored["shards"]["files"] = shards.verified_files(path, stored["shards"])
        except PermissionError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from None
        except Exception as error:
            cause = error if type(error) is ValueError else "its index does not fit its shards"
            raise DamagedError(f"{path} is damaged: {cause}") from None
    return stored


def _is_expanded(tensor: Tensor) -> bool:
    return tensor.layout is torch.strided and tensor.nbytes > tensor.untyped_storage().nbytes()


def _tensors(stored: Any) -> Iterator[Tensor]:
    """Each once, even where a crafted file shares its containers or nests them without end."""
    pending, seen = [stored], set()
    while pending:
        value = pending.pop()
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, dict | list | tuple) and id(value) not in seen:
            seen.add(id(value))
            pending.extend(value.values() if isinstance(value, dict) else value)
