"""Where the cache is, and how it stays within its size.

An entry is a folder named by its key. It is written as `KEY.RANDOM.tmp` while `KEY.lock` is held, and then renamed.
"""

import os
import re
import shutil
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from trainkit.errors import InputError, shown

DEFAULT_GB = 20

_OURS = re.compile(r"([0-9a-f]{64})(\.lock|\.\w+\.tmp)?")


def cache_folder() -> Path | None:
    """None if the cache is turned off."""
    given = os.environ.get("TRAINKIT_CACHE", "")
    if given.lower() in ("off", "0", "false", "no", "none") or not most_bytes():
        return None
    return (Path(given).expanduser() if given else user_cache_path("trainkit", appauthor=False)).absolute() / "encoded"


def most_bytes() -> float:
    given = os.environ.get("TRAINKIT_CACHE_GB") or str(DEFAULT_GB)
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)?", given):
        raise InputError(f"TRAINKIT_CACHE_GB is {shown(given)}; set it to a number, such as {DEFAULT_GB}")
    return float(given) * 1e9


def lock_of(entry: Path) -> FileLock:
    return FileLock(entry.with_suffix(".lock"), thread_local=False)


def trim(folder: Path, in_use: Collection[Path]) -> None:
    """Removes what killed runs left, and the entries that were used longest ago. A run that maps one goes on."""
    entries = []
    for path in folder.iterdir():
        with suppress(OSError):  # another run is writing it, or has just removed it
            if not (name := _OURS.fullmatch(path.name)):
                continue
            if not name[2]:
                entries.append((path.stat().st_mtime, sum(file.stat().st_size for file in path.iterdir()), path))
                continue
            with lock_of(folder / name[1]).acquire(blocking=False):
                path.unlink() if name[2] == ".lock" else shutil.rmtree(path)
    excess = sum(size for _, size, _ in entries) - most_bytes()
    for _, size, path in sorted(entries):
        if excess > 0 and path not in in_use:
            shutil.rmtree(path, ignore_errors=True)
            excess -= size
