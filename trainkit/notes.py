"""Remarks for the user that are no error. They go to stderr, and into the log of the run in progress."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_listeners: list[Callable[[str], None]] = []


def note(text: str) -> None:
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
