"""`trainkit report`: runs as one HTML page that needs nothing else."""

import os
from collections.abc import Sequence
from pathlib import Path

from trainkit.errors import InputError, listed
from trainkit.files.writing import replacing
from trainkit.notes import note
from trainkit.workflows.comparison.judgement import data_warnings
from trainkit.workflows.comparison.runs import find_runs
from trainkit.workflows.sources import refuse_to_replace, sources_of_run


def write_report(paths: Sequence[Path], output: Path, trust_code: bool = False, code_dir: Path | None = None) -> int:
    """Returns the number of runs."""
    _check_output(output)
    runs = find_runs(paths)
    for run in runs if output.exists() else ():
        refuse_to_replace(output, sources_of_run(run.path, run.config))
    for warning in data_warnings(runs):
        note(warning)

    # Only now, so that a slip in a path is reported without waiting for torch.
    from trainkit.workflows.report.entries import entries_of
    from trainkit.workflows.report.mistakes import find_mistakes
    from trainkit.workflows.report.page import render

    entries = entries_of(runs)
    mistakes = [find_mistakes(entry.run, entry.colour, len(runs) <= 3, trust_code, code_dir) for entry in entries]
    for reason in dict.fromkeys(found.why_not for found in mistakes if found.why_not):
        names = listed((it.name for it, found in zip(entries, mistakes, strict=True) if found.why_not == reason), 3)
        note(f"no mistakes are shown for {names}: {reason if reason.isprintable() else ascii(reason)}")
    page = render(entries, mistakes)
    with replacing(output) as file:
        file.write(page.encode(errors="replace"))
    return len(runs)


def _check_output(output: Path) -> None:
    if output.is_dir() or output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{output}: --output takes the name of a page, such as report.html")
    if not output.parent.is_dir():
        raise InputError(f"cannot write {output}: its folder is missing")
    if not os.access(output.parent, os.W_OK):
        raise InputError(f"cannot write {output}: its folder is read-only; name another with --output")
