"""The checkpoint file: one dict that torch's restricted loader opens. `docs/formats.md` lists its keys."""

import pickle
import warnings
import zipfile
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from trainkit.engine.devices.dtensors import is_shard
from trainkit.engine.devices.group import ALONE, Group
from trainkit.errors import InputError
from trainkit.files.writing import replacing

FORMAT = 1

_KEYS = {"model": dict, "loss": dict, "attributes": dict, "config": dict, "data": dict, "step": int}
_SCALARS = (type(None), bool, float, complex, str, torch.dtype, torch.device, torch.Size)


class DamagedError(InputError):
    """The file cannot be trusted, though an older one may be."""


def write_checkpoint(path: Path, checkpoint: dict[str, Any], keep_as: Path | None = None, group: Group = ALONE) -> None:
    """Every process of the group must call it, and the first writes."""
    stored = storable(checkpoint, _OnHost())
    if not group.is_first:
        return
    with replacing(path, keep_as) as file:
        try:
            torch.save(stored, file)
        except RuntimeError as error:  # torch hides the write that failed behind an error of its own
            raise error.__context__ if isinstance(error.__context__, OSError) else error from None


class _OnHost:
    """Whole and on the CPU, so that the file opens on any machine. Tied weights stay one tensor."""

    def __init__(self) -> None:
        self._copies: dict[Any, Tensor] = {}

    def __call__(self, tensor: Any) -> Tensor | None:
        if is_shard(tensor):
            joined: Tensor = tensor.full_tensor()
            return joined.cpu() if tensor.device_mesh.get_rank() == 0 else None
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


def read_checkpoint(path: Path) -> dict[str, Any]:
    stored = read_file(path)
    if not isinstance(stored, dict) or type(stored.get("format")) is not int:
        raise DamagedError(f"{path} is not a trainkit checkpoint; plain weights go in trainer.init_from")
    if any(not isinstance(stored.get(key), kind) for key, kind in _KEYS.items()):
        raise DamagedError(f"{path} is damaged: it lacks part of what a checkpoint holds")
    return stored


def read_file(path: Path) -> Any:
    """Any file that `torch.save` wrote, checked for damage and loaded without running code."""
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
                stored = torch.load(file, map_location="cpu", weights_only=True)
    except InputError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except pickle.UnpicklingError:
        raise DamagedError(f"{path} holds Python objects, which could run code; save a plain state_dict") from None
    except Exception:  # damage shows up as any of a dozen errors in zipfile and torch
        raise DamagedError(f"{path} is damaged or cut short, or is not a checkpoint") from None
    version = stored.get("format") if isinstance(stored, dict) else None
    if type(version) is int and version > FORMAT:
        raise InputError(f"{path} has format {version}, and this trainkit reads up to format {FORMAT}; upgrade it")
    if any(map(_is_expanded, _tensors(stored))):
        raise DamagedError(f"{path} is damaged: a tensor's shape is larger than the bytes stored for it")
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
