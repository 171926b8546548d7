"""The standard streams: keeping stdout for results, and going on after a pipe is closed or a terminal is gone."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO


class Tolerant:
    """A stream that discards its output from the first write that fails."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with self._discarding_on_failure():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._discarding_on_failure():
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @contextmanager
    def _discarding_on_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError:  # the descriptor is redirected, or Python's own flush at exit would fail too
            with suppress(OSError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self._stream.fileno())


@contextmanager
def tolerant_output() -> Iterator[None]:
    """For stdout and stderr, and so for what the user's code prints too."""
    open_missing_streams()
    with redirect_stdout(Tolerant(sys.stdout)) as out, redirect_stderr(Tolerant(sys.stderr)):
        try:
            yield
        finally:
            out.flush()


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """The descriptor too, for what C libraries and child processes print."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(kept, 1)
        os.close(kept)


def open_missing_streams() -> None:
    """After `>&-` Python has no stdout, and the next file that is opened would get its descriptor."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, stream := open(os.devnull, mode))  # noqa: PTH123, SIM115
            os.set_inheritable(stream.fileno(), True)
