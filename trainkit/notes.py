"""Remarks for the user that are no error. They go to stderr, and into the log of the run in progress."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_listeners: list[Callable[[str], None]] = []
_silences: list[None] = []
_names: dict[str, str] = {}
_records: list[tuple[int, list[str]]] = []  # each with the number of silences that were there before it


def note(text: str, *, is_progress: bool = False) -> None:
    if not is_progress and _records and _records[-1][0] == len(_silences):
        _records[-1][1].append(text)
    if _silences:
        return
    line = f"note: {text}"
    for path, name in _names.items():
        line = line.replace(path, name)
    print(line, file=sys.stderr, flush=True)
    for listener in _listeners:
        listener(line)


@contextmanager
def copied_to(listener: Callable[[str], None]) -> Iterator[None]:
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextmanager
def renamed(path: str, name: str) -> Iterator[None]:
    """For a temporary file, which the user knows by another name."""
    _names[path] = name
    try:
        yield
    finally:
        del _names[path]


@contextmanager
def recorded() -> Iterator[list[str]]:
    """The notes of the work inside, to give again when it is skipped; also those that a silence outside hides."""
    notes: list[str] = []
    _records.append((len(_silences), notes))
    try:
        yield notes
    finally:
        _records.pop()
        if _records and _records[-1][0] == len(_silences):
            _records[-1][1].extend(notes)


def are_silenced() -> bool:
    return bool(_silences)


def silence() -> None:
    """For good: in a process whose notes another one gives."""
    _silences.append(None)


@contextmanager
def silenced() -> Iterator[None]:
    """For a first look at data that will be read again."""
    _silences.append(None)
    try:
        yield
    finally:
        _silences.pop()
