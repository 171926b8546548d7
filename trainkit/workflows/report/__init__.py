"""`trainkit report`: runs as one HTML page that needs nothing else."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from trainkit.errors import InputError
from trainkit.notes import silenced
from trainkit.signals import caught_signals
from trainkit.workflows.comparison.runs import Run, find_runs
from trainkit.workflows.sources import refuse_to_replace, sources_of_run

_PAUSE = 2.0  # seconds between two looks at the folders, at the least


def write_report(paths: Sequence[Path], output: Path, trust_code: bool = False, code_dir: Path | None = None) -> int:
    """Returns the number of runs."""
    runs = _checked_runs(paths, output)
    from trainkit.workflows.report.writer import Writer  # now, so that a slip in a path is told before torch loads

    Writer(output, trust_code, code_dir).write(runs, is_live=False)
    return len(runs)


def watch_runs(
    paths: Sequence[Path], output: Path, trust_code: bool, code_dir: Path | None, on_start: Callable[[int], None]
) -> int:
    """Writes the page whenever a run changes, until a signal comes. The last page no longer reloads itself."""
    runs = _checked_runs(paths, output)
    from trainkit.workflows.report.writer import Writer

    writer = Writer(output, trust_code, code_dir, waits_for_ends=True)
    with caught_signals() as signals:
        writer.write(runs, is_live=True)
        on_start(len(runs))
        busy = 0.0
        while not signals:
            next_look = time.monotonic() + max(_PAUSE, 4 * busy)  # which leaves most of the time to training
            while not signals and time.monotonic() < next_look:
                time.sleep(0.05)
            start = time.monotonic()
            with suppress(InputError), silenced():  # a folder may be empty for a moment, as under --overwrite
                runs = find_runs(paths)
            writer.write(runs, is_live=not signals)
            busy = time.monotonic() - start
        writer.write(runs, is_live=False)
    return len(runs)


def _checked_runs(paths: Sequence[Path], output: Path) -> list[Run]:
    if output.is_dir() or output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{output}: --output takes the name of a page, such as report.html")
    if not output.parent.is_dir():
        raise InputError(f"cannot write {output}: its folder is missing")
    if not os.access(output.parent, os.W_OK):
        raise InputError(f"cannot write {output}: its folder is read-only; name another with --output")
    runs = find_runs(paths)
    for run in runs if output.exists() else ():
        refuse_to_replace(output, sources_of_run(run.path, run.config))
    return runs
