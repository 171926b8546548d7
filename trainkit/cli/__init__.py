"""The `trainkit` command. Each command parses, calls a workflow and renders; torch is imported late."""

import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from typing import Annotated

import typer

from trainkit.cli.catalogue import list_components, schema
from trainkit.cli.check import check
from trainkit.cli.common.usage import Command, UsageError, usage_message
from trainkit.cli.compare import compare
from trainkit.cli.cv import cv
from trainkit.cli.diagnose import diagnose
from trainkit.cli.evaluate import evaluate
from trainkit.cli.export import export
from trainkit.cli.init import init
from trainkit.cli.predict import predict
from trainkit.cli.report import report
from trainkit.cli.serve import serve
from trainkit.cli.sweep import sweep
from trainkit.cli.train import train
from trainkit.streams import Tolerant, open_missing_streams
from trainkit.version import __version__

COMMANDS: dict[str, Callable[..., None]] = {
    "init": init,
    "check": check,
    "diagnose": diagnose,
    "train": train,
    "eval": evaluate,
    "predict": predict,
    "cv": cv,
    "sweep": sweep,
    "compare": compare,
    "report": report,
    "export": export,
    "serve": serve,
    "list": list_components,
    "schema": schema,
}

app = typer.Typer(pretty_exceptions_enable=False, rich_markup_mode=None)
for name, function in COMMANDS.items():
    app.command(name, cls=Command)(function)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"trainkit {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Train PyTorch models from a YAML file, and resume them bit for bit.

    \b
    Examples:
      trainkit init reviews.csv --label stars
      trainkit train reviews.yaml
    """


def main(arguments: Sequence[str] | None = None) -> None:
    words = sys.argv[1:] if arguments is None else arguments
    open_missing_streams()
    with redirect_stderr(Tolerant(sys.stderr)):
        try:
            sys.exit(app(words or ["--help"], prog_name="trainkit", standalone_mode=False) or 0)
        except UsageError as error:
            print(usage_message(error), file=sys.stderr)
            sys.exit(error.exit_code)
