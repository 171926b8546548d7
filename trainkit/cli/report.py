"""`trainkit report`."""

from pathlib import Path
from typing import Annotated

import typer

from trainkit.cli.common.shell import CodeDir, Debug, Runs, TrustCode, command
from trainkit.errors import counted


def report(
    runs: Runs,
    output: Annotated[Path, typer.Option(metavar="FILE", help="The page to write.")] = Path("report.html"),
    watch: Annotated[bool, typer.Option("--watch", help="Keep the page current, until Ctrl-C.")] = False,
    trust_code: TrustCode = False,
    code_dir: CodeDir = None,
    debug: Debug = False,
) -> None:
    """Write a page with the curves, scores and mistakes of runs.

    It is one HTML file, and works offline.

    \b
    Example:
      trainkit report runs/reviews --output reviews.html
    """
    with command(debug):
        from trainkit.workflows.report import watch_runs, write_report

        def started(count: int) -> None:
            print(f"Keeping {output} current, now with {counted(count, 'run')}. Ctrl-C stops.", flush=True)

        if watch:
            count = watch_runs(runs, output, trust_code, code_dir, started)
        else:
            count = write_report(runs, output, trust_code, code_dir)
        print(f"Wrote {output}, with {counted(count, 'run')}.")
