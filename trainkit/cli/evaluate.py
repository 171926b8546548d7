"""`trainkit eval`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from trainkit.cli.shell import CodeDir, Debug, Json, Overrides, TrustCode, command


def evaluate(
    checkpoint: Annotated[Path, typer.Argument(help="A checkpoint, or a run folder.", show_default=False)],
    overrides: Overrides = None,
    split: Annotated[str | None, typer.Option(metavar="NAME", help="One of the run's splits; default: dev.")] = None,
    data: Annotated[Path | None, typer.Option(metavar="FILE", help="Score this file instead.")] = None,
    as_json: Json = False,
    trust_code: TrustCode = False,
    code_dir: CodeDir = None,
    debug: Debug = False,
) -> None:
    """Score a checkpoint."""
    with command(debug, keep_stdout_clean=as_json):
        from trainkit.extensions.lines import number_text
        from trainkit.workflows.load import load

        result = load(checkpoint, overrides or [], trust_code=trust_code, code_dir=code_dir).evaluate(split, data=data)
    if as_json:
        print(json.dumps(result))
        return
    rows = {"samples": str(result["samples"])} | {name: number_text(v) for name, v in result["metrics"].items()}
    for name, text in rows.items():
        print(f"{name:<{max(map(len, rows))}}  {text}")
