"""A bar for loading that takes long. It shows on a terminal only, and leaves nothing behind."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from trainkit.notes import are_silenced

QUIET_SECONDS = 1.0


@contextmanager
def progress(what: str, unit: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Gives a function that takes how many more are done."""
    start, done = time.monotonic(), 0
    show: Callable[[int], None] | None = None
    is_watched = sys.stderr.isatty() and not are_silenced()

    def advance(count: int) -> None:
        nonlocal done, show
        done += count
        if is_watched and time.monotonic() - start >= QUIET_SECONDS:
            show = show or stack.enter_context(_bar(what, unit, total))
            show(done)

    with ExitStack() as stack:
        yield advance


@contextmanager
def _bar(what: str, unit: str, total: int | None) -> Iterator[Callable[[int], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    count = "{task.completed:,}" + (f" of {total:,} " if total else " ") + unit
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TextColumn(count), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(what, total=total)
        yield lambda done: bar.update(task, completed=done)
