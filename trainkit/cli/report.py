"""`trainkit report`."""

from pathlib import Path
from typing import Annotated

import typer

from trainkit.cli.shell import CodeDir, Debug, Runs, TrustCode, command
from trainkit.errors import counted


def report(
    runs: Runs,
    output: Annotated[Path, typer.Option(metavar="FILE", help="The page to write.")] = Path("report.html"),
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
        from trainkit.workflows.report import write_report

        print(f"Wrote {output}, with {counted(write_report(runs, output, trust_code, code_dir), 'run')}.")
