"""A run folder's lock and its JSON files. No torch is imported, so that runs can be listed quickly."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from trainkit.errors import InputError
from trainkit.files.layout import LOCK, METRICS, SUMMARY, numbered_runs
from trainkit.system import is_held

IN_USE = "is in use by another run or sweep; wait for it, or pick another folder"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The operating system drops the lock when the process ends, however it ends."""
    lock = FileLock(folder / LOCK, thread_local=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"{folder} {IN_USE}", "trainer.out") from None
    except OSError as error:
        raise InputError(f"cannot write into {folder}: {error.strerror}", "trainer.out") from None
    try:
        yield
    finally:
        lock.release()


def is_locked(folder: Path) -> bool:
    """Asks without writing, so that a folder on a read-only disk can be read."""
    with suppress(OSError):
        if (folder / LOCK).is_file():
            with (folder / LOCK).open("rb") as file:
                return is_held(file.fileno())
    return False


def read_summary(folder: Path) -> dict[str, Any]:
    """Empty unless trainkit wrote one."""
    with suppress(OSError, ValueError, RecursionError, KeyError, TypeError):
        summary = json.loads((folder / SUMMARY).read_bytes()) if (folder / SUMMARY).is_file() else {}
        if summary["versions"]["trainkit"]:
            return dict(summary)
    return {}


def read_rows(folder: Path) -> Iterator[dict[str, Any]]:
    """`metrics.jsonl`, without the half row that a kill or a full disk may have left."""
    if (folder / METRICS).is_file():
        with (folder / METRICS).open("rb") as file:
            for line in file:
                with suppress(ValueError, RecursionError):
                    row = json.loads(line)
                    if isinstance(row, dict) and isinstance(row.get("step"), int):
                        yield row


def claim_numbered(runs: Path) -> Path:
    """The next numbered folder. Creating it is what keeps two runs that start together apart."""
    number = max((int(run.name) for run in numbered_runs(runs)), default=0) + 1
    while True:
        try:
            (runs / str(number)).mkdir(parents=True)
            return runs / str(number)
        except FileExistsError:
            number += 1
        except OSError as error:
            raise InputError(f"cannot create a folder in {runs}: {error.strerror}", "trainer.out") from None


def shortened(path: Path | None) -> Path | None:
    return path.relative_to(Path.cwd()) if path and path.is_relative_to(Path.cwd()) else path
