"""Signals that ask a run to save and stop. They set a flag, which the loop reads at its resume point."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from multiprocessing import connection, resource_tracker
from types import FrameType
from typing import Any

# Windows has no SIGUSR1, and no other system has SIGBREAK.
STOP_SIGNALS = tuple(
    vars(signal)[name] for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGBREAK") if name in vars(signal)
)
_CAN_BLOCK = hasattr(signal, "pthread_sigmask")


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


@contextmanager
def blocked_in_new_processes(start_method: str) -> Iterator[None]:
    """Those that start inside inherit blocked stop signals, so that Ctrl-C during their imports prints no traceback."""
    if not _CAN_BLOCK:
        yield
        return
    if start_method != "fork":
        resource_tracker.ensure_running()  # which would unblock them
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def unblock() -> None:
    if _CAN_BLOCK:
        signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)


def stay_blocked() -> None:
    """Where they cannot be blocked, they are ignored."""
    for number in () if _CAN_BLOCK else STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def follow_parent(stop_requests: Any, before_exit: Callable[[], None] = lambda: None) -> None:
    """A message on the pipe acts as SIGTERM, which on Windows no other process can send. With the parent, this ends."""

    def watch(parent: Any) -> None:
        if parent.sentinel not in connection.wait([parent.sentinel, *filter(None, [stop_requests])]):
            signal.raise_signal(signal.SIGTERM)
            parent.join()
        before_exit()
        os._exit(1)

    threading.Thread(target=watch, args=(multiprocessing.parent_process(),), daemon=True).start()
