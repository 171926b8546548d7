"""An entry of the cache: how it is found, checked and made."""

import hashlib
import json
import math
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainkit.data.cache.folder import cache_folder, lock_of, trim
from trainkit.data.cache.mapping import mapped
from trainkit.data.cache.writer import Writer
from trainkit.data.readers.shards import DataPath, shards_of
from trainkit.data.readers.text import reading
from trainkit.notes import note, recorded

LEAST_BYTES = 2**20  # of the files; less is encoded about as fast as it is checked

Build = Callable[[Writer], Any]
"""Appends the arrays, and returns the rest as plain values."""

_INDEX = "entry.json"
_BLOCK_BYTES = 2**20

_in_use: set[Path] = set()
_unwritable: set[Path] = set()


@dataclass(frozen=True)
class _Origin:
    """The files that an entry is made from."""

    names: list[str]  # as notes spell them
    is_unchanged: Callable[[], bool] = lambda: True


@dataclass(frozen=True)
class Entry:
    arrays: dict[str, NDArray[Any]]  # read-only
    values: Any  # as JSON gives them back
    key: str | None = None  # of one that is in the cache
    names: list[str] = field(default_factory=list)

    def derived(self, decided_by: Any, build: Build) -> "Entry":
        """Another entry, which follows from this one and `decided_by`."""
        folder = cache_folder() if self.key else None
        if not folder:
            return _in_memory(build)
        return _found_or_built(folder / _key([self.key, decided_by]), build, _Origin(self.names))


def cached(
    path: DataPath, decided_by: Any, build: Build, *, files: Sequence[Path] | None = None, size: int | None = None
) -> Entry:
    """What `build` makes of the files of `path`, from the cache if it has been made before.

    `decided_by` holds all else that the result depends on, as plain values: a name for what is built, the options, the
    fitted state and the version of the rules. It is None where that is unknown, and nothing is then kept.

    The notes that `build` gave are given again. It must leave nothing else behind, since it may not be called.
    `size` is that of the result, where the size of the files says little of it.
    """
    if decided_by is None:
        return _in_memory(build)
    files = shards_of(path) if files is None else files
    stamps, folder = _stamps(files), cache_folder()
    if not folder or stamps is None or (sum(stamp[0] for stamp in stamps) if size is None else size) < LEAST_BYTES:
        return _in_memory(build)
    origin = _Origin([str(path), *map(str, files)], lambda: _stamps(files) == stamps)
    return _found_or_built(folder / _key([list(map(_content_of, files)), decided_by]), build, origin)


def _stamps(files: Sequence[Path]) -> list[tuple[int, int, int]] | None:
    """They tell that a file changed while it was read. None leaves a missing file to the reader's error."""
    try:
        return [(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(os.stat, files)]
    except OSError:
        return None


def _content_of(file: Path) -> tuple[str, str]:
    """With its name, which tells its format."""
    with reading(file), file.open("rb") as opened:
        return file.name, hashlib.file_digest(opened, "sha256").hexdigest()


def _key(parts: Any) -> str:
    return hashlib.sha256(json.dumps([_code(), parts], default=_plain).encode()).hexdigest()


def _plain(value: Any) -> Any:
    if isinstance(value, Path):
        return str(value)
    return sorted(value) if isinstance(value, set | frozenset) else value.tolist()  # an array or a tensor


@cache
def _code() -> str:
    """Any change to the code that encodes makes other keys, so that nobody has to remember to number it."""
    package, digest = Path(__file__).parents[2], hashlib.sha256(f"{sys.version} {np.__version__}".encode())
    for file in sorted([package / "version.py", *package.glob("data/**/*.py"), *package.glob("tasks/**/*.py")]):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def _in_memory(build: Build) -> Entry:
    values = build(writer := Writer(None))
    return Entry(writer.arrays_in_memory(), json.loads(json.dumps(values)))


def _found_or_built(place: Path, build: Build, origin: _Origin) -> Entry:
    if entry := _found(place, origin):
        return entry
    with ExitStack() as stack:
        try:
            place.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(lock_of(place))  # so that runs which start together encode once
            if entry := _found(place, origin):
                return entry
            aside = Path(tempfile.mkdtemp(".tmp", f"{place.name}.", place.parent))
        except OSError as error:
            _note_failure(place.parent, error)
            return _in_memory(build)
        stack.callback(shutil.rmtree, aside, ignore_errors=True)
        stack.callback((writer := Writer(aside)).close)
        entry = _built(place, writer, build, origin)
    with suppress(OSError):
        trim(place.parent, _in_use)
    return entry


def _built(place: Path, writer: Writer, build: Build, origin: _Origin) -> Entry:
    with recorded() as notes:
        values = json.loads(json.dumps(build(writer)))
    index = {"arrays": writer.contents(), "values": values, "notes": [_unnamed(one, origin.names) for one in notes]}
    if aside := writer.folder:
        try:
            if not origin.is_unchanged():
                return Entry(_arrays(aside, index["arrays"]), values)
            text = json.dumps(index)
            (aside / _INDEX).write_text(f"[{zlib.crc32(text.encode())},{text}]")
            shutil.rmtree(place, ignore_errors=True)  # a damaged one
            writer.close()  # Windows renames no folder with an open file
            aside.rename(place)
            _in_use.add(place)
            return Entry(_arrays(place, index["arrays"]), values, place.name, origin.names)
        except OSError as error:
            writer.move_to_memory(error)
    _note_failure(place.parent, writer.failure)
    return Entry(writer.arrays_in_memory(), values)


def _found(place: Path, origin: _Origin) -> Entry | None:
    """None unless every byte is as it was written."""
    try:
        checksum, _, text = (place / _INDEX).read_bytes()[1:-1].partition(b",")
        if int(checksum) != zlib.crc32(text):
            return None
        index = json.loads(text)
        if not all(_is_whole(place / array["file"], array) for array in index["arrays"].values()):
            return None
        entry = Entry(_arrays(place, index["arrays"]), index["values"], place.name, origin.names)
    except (OSError, ValueError):
        return None
    _in_use.add(place)
    with suppress(OSError):
        os.utime(place)
    for number, rest in index["notes"]:
        note(rest if number is None else origin.names[number] + rest)
    return entry


def _is_whole(path: Path, array: Mapping[str, Any]) -> bool:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
        size = math.prod(array["shape"]) * np.dtype(array["dtype"]).itemsize
        return (checksum, file.tell()) == (array["checksum"], size)


def _arrays(folder: Path, contents: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    return {name: mapped(folder / one["file"], one["dtype"], one["shape"]) for name, one in contents.items()}


def _unnamed(text: str, names: Sequence[str]) -> tuple[int | None, str]:
    """A note starts with its file, which the next run may reach by another path."""
    for number, name in enumerate(names):
        if text.startswith(f"{name}:"):
            return number, text.removeprefix(name)
    return None, text


def _note_failure(folder: Path, error: OSError | None) -> None:
    if error and folder not in _unwritable:
        _unwritable.add(folder)
        fix = "TRAINKIT_CACHE names another folder"
        note(f"cannot write the cache in {folder} ({error.strerror or error}), so the data stays in memory; {fix}")
