"""Remarks for the user that are no error. They go to stderr, and into the log of the run in progress."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_listeners: list[Callable[[str], None]] = []
_silences: list[None] = []


def note(text: str) -> None:
    if _silences:
        return
    line = f"note: {text}"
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
