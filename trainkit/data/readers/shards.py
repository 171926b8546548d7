"""Data in several files: a glob, a folder of shards, a folder of Hugging Face `datasets`, or a list of these.

A row's *line* is one number for all the shards: its shard's index above the 40 bits of its line in that file.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from itertools import count
from pathlib import Path

from trainkit.data.readers.text import reading
from trainkit.errors import InputError, listed, unreadable
from trainkit.notes import note

LINES_IN_SHARD = 2**40

_WILDCARD = re.compile(r"[*?[]")
_NOT_DATA = re.compile(r"(?i)^[._]|^~\$|^(readme|licen[sc]e)(\.|$)|^dataset_infos?\.json$|\.(md|crc|lock|ya?ml|py)$")


class PathList(tuple[Path, ...]):
    def __str__(self) -> str:
        return listed(self, 3)


DataPath = Path | PathList

_last_found: dict[DataPath, list[Path]] = {}  # lines are those of the files that were read, whatever has come since


def data_path(given: Path | Sequence[Path]) -> DataPath:
    if isinstance(given, Path):
        return given
    return given[0] if len(given) == 1 else PathList(given)


def shards_of(path: DataPath) -> list[Path]:
    """A list is read in its order, and the files of a glob or a folder in the order of their names."""
    shards = [shard for part in parts_of(path) for shard in _files_in(part)]
    if len(shards) > 1 and (twice := [real for real, times in Counter(map(Path.resolve, shards)).items() if times > 1]):
        raise InputError(f"{path} names {twice[0]} twice; name each file once")
    _last_found[path] = shards
    return shards


def parts_of(path: DataPath) -> Sequence[Path]:
    return [path] if isinstance(path, Path) else path


def numbered_shards(path: DataPath) -> Iterator[tuple[int, Path]]:
    """Each after the number that is added to its lines."""
    shards = shards_of(path)
    yield from zip(count(0, LINES_IN_SHARD), shards)
    if len(shards) > 1:
        note(f"{path}: read {len(shards):,} shards ({listed((shard.name for shard in shards), 4)})")


def where(path: DataPath, line: int) -> str:
    """Such as `part-2.csv:17`."""
    index, line = divmod(int(line), LINES_IN_SHARD)
    shards = _last_found.get(path) or ([path] if isinstance(path, Path) and not index else shards_of(path))
    return f"{shards[index]}:{line}"


def line_name(path: DataPath, line: int) -> str:
    """`line 17`, and among several shards `part-2.csv, line 17`."""
    shards, (index, line) = _last_found.get(path) or shards_of(path), divmod(int(line), LINES_IN_SHARD)
    return f"{shards[index].name}, " * (len(shards) > 1) + f"line {line}"


def content_hash(path: DataPath) -> "hashlib._Hash":
    """Of the bytes of all its files, whatever their names and dates."""
    hashes = []
    for shard in shards_of(path):
        with reading(shard), shard.open("rb") as file:
            hashes.append(hashlib.file_digest(file, "sha256"))
    return hashes[0] if len(hashes) == 1 else hashlib.sha256(b"".join(one.digest() for one in hashes))


def is_glob(path: Path) -> bool:
    """A file may have such characters in its name."""
    return bool(_WILDCARD.search(str(path))) and not path.exists()


def would_match(pattern: Path, file: Path) -> bool:
    """Whether a file that is yet to be written would be among the shards of this glob. Both paths are absolute."""
    folder = next(parent for parent in pattern.parents if parent.exists())
    if not file.is_relative_to(folder):
        return False
    names, wanted = file.relative_to(folder).parts, pattern.relative_to(folder).parts
    if any(name[0] == "." for name in names):
        return False
    is_in_match = len(names) > 1 and _fits(names[:-1], wanted) and _is_data(file)
    return is_in_match or (_fits(names, wanted) and _is_data(file, wanted[-1]))


def is_saved_dataset(folder: Path) -> bool:
    return (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()


def _files_in(path: Path) -> list[Path]:
    with reading(path):
        if is_glob(path):
            return _matches(path)
        return _in_folder(path) if path.is_dir() else [path]


def _matches(pattern: Path) -> list[Path]:
    folder = next(parent for parent in pattern.parents if parent.exists())
    relative = pattern.relative_to(folder)
    if not _WILDCARD.search(str(relative)):
        raise unreadable(pattern, FileNotFoundError())
    if any("**" in part != "**" for part in relative.parts):
        raise InputError(f"{pattern}: ** stands for any folders, so it goes between slashes, as in data/**/*.csv")
    matches = sorted(folder.glob(str(relative / "*" if relative.name == "**" else relative)))
    matches = [path for path in matches if not any(part[0] == "." for part in path.relative_to(folder).parts)]
    files = [path for path in matches if path.is_file() and _is_data(path, relative.name)]
    if files := files or [file for path in matches if path.is_dir() for file in _in_folder(path)]:
        return files
    held = listed(sorted(path.name for path in folder.iterdir()))
    raise InputError(f"no file matches {pattern}; {folder} holds {held or 'nothing'}")


def _fits(names: Sequence[str], wanted: Sequence[str]) -> bool:
    ends = {0}  # how many of the names the parts so far can stand for
    for part in wanted:
        if part == "**":
            ends = set(range(min(ends, default=len(names) + 1), len(names) + 1))
        else:
            ends = {end + 1 for end in ends if end < len(names) and fnmatch(names[end], part)}
    return len(names) in ends


def _is_data(file: Path, pattern: str = "*") -> bool:
    """A pattern that says how a name starts, such as `_part*`, means it."""
    return not (_WILDCARD.match(pattern) and _NOT_DATA.search(file.name))


def _in_folder(folder: Path) -> list[Path]:
    if is_saved_dataset(folder):
        return _in_saved_dataset(folder)
    entries = sorted(filter(_is_data, folder.iterdir()))
    if inner := [entry for entry in entries if entry.is_dir()]:
        raise InputError(
            f"{folder} holds folders ({listed(entry.name for entry in inner)}); name one, such as {inner[0]},"
            f" or the files with a glob, such as {folder / '**' / '*.parquet'}"
        )
    if not entries:
        raise InputError(f"{folder} holds no files of data")
    return entries


def _in_saved_dataset(folder: Path) -> list[Path]:
    try:
        state = json.loads((folder / "state.json").read_bytes())
        files = [folder / Path(entry["filename"]).name for entry in state["_data_files"]]
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InputError(f"{folder / 'state.json'} is damaged; save the dataset again") from None
    if not files:
        raise InputError(f"{folder} has no rows of data")
    return files
