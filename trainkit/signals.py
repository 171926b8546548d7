"""Signals that ask a run to save and stop. They set a flag, which the loop reads at its resume point."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)


@contextmanager
def handled_by(handler: Callable[[int, FrameType | None], object] | signal.Handlers, *numbers: int) -> Iterator[None]:
    """Afterwards each of these signals has its earlier handler again."""
    before = {number: signal.signal(number, handler) or signal.SIG_DFL for number in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


@contextmanager
def caught_signals() -> Iterator[list[int]]:
    """Yields the signals received so far. A second Ctrl-C goes to whatever handled it before."""
    received: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield received
        return
    on_ctrl_c = signal.getsignal(signal.SIGINT) or signal.SIG_DFL

    def handle(number: int, frame: FrameType | None) -> None:
        received.append(number)
        if number == signal.SIGINT:
            signal.signal(number, on_ctrl_c)

    with handled_by(handle, *STOP_SIGNALS):
        yield received
