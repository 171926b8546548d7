"""`trainkit export`."""

import signal
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from trainkit.cli.common.shell import Checkpoint, CodeDir, Debug, Overrides, TrustCode, command
from trainkit.cli.common.tables import print_table
from trainkit.signals import handled_by


class Format(StrEnum):
    SAFETENSORS = "safetensors"
    ONNX = "onnx"
    HF = "hf"
    MLFLOW = "mlflow"


def export(
    checkpoint: Checkpoint,
    format: Annotated[Format, typer.Option(help="The weights, a graph, or a folder for transformers or MLflow.")],
    output: Annotated[Path, typer.Option(metavar="PATH", help="A folder, or a .safetensors or .onnx file.")],
    overrides: Overrides = None,
    adapter: Annotated[bool, typer.Option("--adapter", help="With hf: the LoRA adapter alone, unmerged.")] = False,
    raw: Annotated[bool, typer.Option("--raw", help="With onnx: from records as they are to labels.")] = False,
    int8: Annotated[bool, typer.Option("--int8", help="With --raw: also a copy in 8 bits, scored on dev.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace files of the same names.")] = False,
    trust_code: TrustCode = False,
    code_dir: CodeDir = None,
    debug: Debug = False,
) -> None:
    """Write a checkpoint's model for use without trainkit.

    \b
    Examples:
      trainkit export runs/reviews/1 --format safetensors --output weights
      trainkit export runs/reviews/1 --format onnx --raw --output exported
    """
    # A signal raises SystemExit, so that the files written so far are removed.
    with command(debug), handled_by(lambda number, _: sys.exit(128 + number), signal.SIGINT, signal.SIGTERM):
        from trainkit.workflows.export import export as write

        flags = {"adapter": adapter, "raw": raw, "int8": int8, "overwrite": overwrite, "trust_code": trust_code}
        rows = write(checkpoint, format, output, overrides or [], code_dir=code_dir, **flags)
    print_table(rows)
