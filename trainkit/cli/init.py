"""`trainkit init`."""

import re
import shlex
from pathlib import Path
from typing import Annotated

import typer

from trainkit.cli.common.shell import Debug, command


def init(
    data: Annotated[
        Path, typer.Argument(help="A data file, a glob in quotes, or a folder of images, shards or splits.")
    ],
    overrides: Annotated[
        list[str] | None, typer.Argument(metavar="[data.KEY=VALUE]...", help="Options in place of guesses.")
    ] = None,
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="What to predict: a name, or a number from 1; once for each column."),
    ] = None,
    text: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A column of texts; twice for pairs.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(metavar="CONFIG", help="The config to write; default: the data's name, with .yaml.")
    ] = None,
    debug: Debug = False,
) -> None:
    """Look at data, and write a config that trains on it.

    \b
    Example:
      trainkit init reviews.csv --label stars
    """
    with command(debug):
        from trainkit.workflows.init import init as write_config

        output = output or Path(f"{_name_for(data.absolute())}.yaml")
        print(write_config(data, output, label or [], text or [], overrides or []))
        print(f"Wrote {output}. To train:\n  {shlex.join(['trainkit', 'train', str(output)])}")


def _name_for(data: Path) -> str:
    """Of a glob, what comes before its first wildcard."""
    if not data.exists():
        data = Path(re.split(r"[*?[]", str(data))[0].rstrip("-_."))
    return Path(re.sub(r"\.(gz|zst)$", "", data.name)).stem or "config"
