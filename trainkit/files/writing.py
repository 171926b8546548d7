"""Writes a file so that it is whole or absent."""

import json
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from trainkit.errors import RunError
from trainkit.system import sync, sync_handle

_IN_USE = (5, 32)  # Windows' numbers for it
_LONGEST_WAIT = 10.0


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a failure to write, such as a full disk, into a short message."""
    try:
        yield
    except OSError as error:
        raise RunError(
            f"cannot write {path}: {error.strerror or error}. What was saved before is whole;"
            " make room or fix the cause, then resume"
        ) from error


@contextmanager
def replacing(path: Path, keep_as: Path | None = None) -> Iterator[BinaryIO]:
    """Write aside, sync, then rename. With `keep_as`, the file that is replaced moves there."""
    aside = aside_of(path)
    with writing(path):
        try:
            aside.unlink(missing_ok=True)
            with aside.open("xb") as file:
                yield file
                file.flush()
                sync_handle(file.fileno())
            if keep_as and path.exists():
                rename(path, keep_as)
            rename(aside, path)
        finally:
            aside.unlink(missing_ok=True)
        sync(path.parent)  # or a power cut could undo the rename


def rename(source: Path, target: Path) -> None:
    """Windows refuses while either file is open, as in a report or a virus scanner, which soon let go."""
    deadline = time.monotonic() + _LONGEST_WAIT
    while True:
        try:
            source.replace(target)
            return
        except PermissionError as error:
            if getattr(error, "winerror", None) not in _IN_USE or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def aside_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.tmp")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(without_nan(value), indent=indent, ensure_ascii=False, allow_nan=False, default=str)


def without_nan(value: Any) -> Any:
    """JSON has no NaN or infinity, and neither may pass for a score: both become None."""
    if isinstance(value, dict):
        return {key: without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_nan(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
