"""The `trainkit` command. Each command parses, calls a workflow and renders; torch is imported late."""

from collections.abc import Sequence
from typing import Annotated

import typer

import trainkit
from trainkit.cli.catalogue import list_components, schema
from trainkit.cli.check import check
from trainkit.cli.compare import compare
from trainkit.cli.diagnose import diagnose
from trainkit.cli.evaluate import evaluate
from trainkit.cli.export import export
from trainkit.cli.init import init
from trainkit.cli.predict import predict
from trainkit.cli.report import report
from trainkit.cli.sweep import sweep
from trainkit.cli.train import train

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command("init")(init)
app.command("train")(train)
app.command("eval")(evaluate)
app.command("predict")(predict)
app.command("check")(check)
app.command("diagnose")(diagnose)
app.command("sweep")(sweep)
app.command("compare")(compare)
app.command("report")(report)
app.command("export")(export)
app.command("list")(list_components)
app.command("schema")(schema)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"trainkit {trainkit.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Train PyTorch models from a YAML file, and resume them bit for bit."""


def main(arguments: Sequence[str] | None = None) -> None:
    app(arguments, prog_name="trainkit")
