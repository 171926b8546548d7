"""`trainkit predict`."""

import gc
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from trainkit.cli.common.shell import (
    Checkpoint,
    CodeDir,
    Debug,
    TrustCode,
    command,
    files_and_overrides,
    together,
)
from trainkit.errors import InputError, counted
from trainkit.launch import launched_rank
from trainkit.notes import note, renamed
from trainkit.streams import stdout_to_stderr


def predict(
    checkpoint: Checkpoint,
    arguments: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FILE]... [KEY=VALUE]...", help="The rows, by default stdin; changes to the config."),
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
    """Give each row of a file its prediction.

    \b
    Examples:
      trainkit predict runs/reviews/1 new.csv --output scored.csv
      trainkit predict runs/reviews/1 --split dev --probabilities
    """
    files, overrides = files_and_overrides(arguments)
    with command(debug), together():
        from trainkit.data.writing.files import writer_for
        from trainkit.workflows.processes import on_processes, split_processes
        from trainkit.workflows.sources import refuse_run_file, refuse_to_replace, shards_if_any

        reads_stdin = files == ["-"] or not (files or split)
        if output:
            writer_for(output)  # refuses a bad name before any work is done
            refuse_run_file(output)
            given = map(Path, ["/dev/stdin"] if reads_stdin else files)
            refuse_to_replace(output, {shard: "the input" for path in given for shard in shards_if_any(path)})
        count, rest = split_processes(overrides)
        with _standard_input() if reads_stdin else nullcontext(files or None) as path:
            source = (checkpoint, rest, trust_code, code_dir)
            on_processes(count, partial(_predict, source, path, split, probabilities, output))


def _predict(
    source: tuple[Any, ...], path: str | list[str] | None, split: str | None, probabilities: bool, output: Path | None
) -> None:
    from trainkit.data.writing.files import write_json_lines, writer_for
    from trainkit.engine.devices.group import join
    from trainkit.inference.load import load_in
    from trainkit.inference.trained import predictions_of
    from trainkit.workflows.sources import refuse_to_replace, sources_of_run

    with os.fdopen(os.dup(1), "wb") as stdout, stdout_to_stderr():
        trained, (checkpoint, overrides, *_) = load_in(group := join(), *source), source
        if output:
            group.from_first(lambda: refuse_to_replace(output, sources_of_run(checkpoint, trained.config, overrides)))
        rows = predictions_of(trained, path, split, probabilities)
        gc.freeze()  # or the collector looks through the million objects of the imports, again and again
        try:
            if output and group.is_first:
                note(f"wrote {counted(writer_for(output)(rows), 'row')} to {output}")
            else:
                write_json_lines(stdout, rows)  # which leads nowhere in the other processes
        finally:
            gc.unfreeze()


@contextmanager
def _standard_input() -> Iterator[str]:
    """Through a temporary file, as readers look at the top of a file before they read it."""
    if launched_rank() is not None:
        raise InputError("under torchrun, name a file to predict on, or pass --split")
    if sys.stdin.isatty():
        raise InputError("name a file to predict on, pass --split, or pipe rows in")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "stdin")
        with path.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        try:
            with renamed(str(path), "stdin"):
                yield str(path)
        except InputError as error:
            raise InputError(str(error).replace(str(path), "stdin")) from error
