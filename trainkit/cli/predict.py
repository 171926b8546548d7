"""`trainkit predict`."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated

import typer

from trainkit.cli.shell import CodeDir, Debug, TrustCode, command
from trainkit.errors import InputError, counted
from trainkit.notes import note


def predict(
    checkpoint: Annotated[Path, typer.Argument(help="A checkpoint, or a run folder.", show_default=False)],
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FILE] [KEY=VALUE]...", help="Default: standard input.", show_default=False),
    ] = None,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="One of the run's splits, in place of FILE.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .jsonl, .csv, .tsv, .parquet or .xlsx file; default: stdout.")
    ] = None,
    probabilities: Annotated[bool, typer.Option("--probabilities", help="Add each class's probability.")] = False,
    trust_code: TrustCode = False,
    code_dir: CodeDir = None,
    debug: Debug = False,
) -> None:
    """Give each row of a file its prediction, as JSON Lines or in a file."""
    overrides = list(arguments or [])
    is_override = overrides and ("=" in overrides[0] or overrides[0][:1] == "~") and not Path(overrides[0]).exists()
    file = overrides.pop(0) if overrides and not is_override else None
    with os.fdopen(os.dup(1), "wb") as stdout, command(debug, keep_stdout_clean=True):
        from trainkit.data.writing import json_line, writer_for
        from trainkit.workflows.load import load

        if output and file and output.resolve() == Path(file).resolve():
            raise InputError(f"{output} is the input too; name another file")
        write = output and writer_for(output)
        trained = load(checkpoint, overrides, trust_code=trust_code, code_dir=code_dir)
        with _standard_input() if file == "-" or not (file or split) else nullcontext(file) as source:
            rows = trained.predict_file(source, split=split, probabilities=probabilities)
            if write:
                note(f"wrote {counted(write(rows), 'row')} to {output}")
            else:
                stdout.writelines(map(json_line, rows))


@contextmanager
def _standard_input() -> Iterator[str]:
    """Through a temporary file, as readers look at the top of a file before they read it."""
    if sys.stdin.isatty():
        raise InputError("name a file to predict on, pass --split, or pipe rows in")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "stdin")
        with path.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        try:
            yield str(path)
        except InputError as error:
            raise InputError(str(error).replace(str(path), "stdin")) from error
