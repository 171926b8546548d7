"""`trainkit export`."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from trainkit.cli.shell import Checkpoint, CodeDir, Debug, Overrides, TrustCode, command
from trainkit.cli.tables import print_table


class Format(StrEnum):
    SAFETENSORS = "safetensors"
    ONNX = "onnx"
    HF = "hf"


def export(
    checkpoint: Checkpoint,
    format: Annotated[
        Format, typer.Option(help="The weights, a graph, or a folder for transformers.", show_default=False)
    ],
    output: Annotated[
        Path, typer.Option(metavar="PATH", help="A folder, or a .safetensors or .onnx file.", show_default=False)
    ],
    overrides: Overrides = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files of the same names.")] = False,
    trust_code: TrustCode = False,
    code_dir: CodeDir = None,
    debug: Debug = False,
) -> None:
    """Write a checkpoint's model for use without trainkit.

    \b
    Example:
      trainkit export runs/reviews/1 --format safetensors --output weights
    """
    with command(debug), _unwinding_on_signals():
        from trainkit.workflows.export import export as write

        rows = write(
            checkpoint, format, output, overrides or [], overwrite=overwrite, trust_code=trust_code, code_dir=code_dir
        )
    print_table(rows)


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """So that the files written so far are removed."""
    stops = (signal.SIGINT, signal.SIGTERM)
    before = [signal.signal(stop, lambda number, _: sys.exit(128 + number)) for stop in stops]
    try:
        yield
    finally:
        for stop, handler in zip(stops, before, strict=True):
            signal.signal(stop, handler)
