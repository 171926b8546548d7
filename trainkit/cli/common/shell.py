"""What all commands share: common options, exit statuses, and what goes to which stream."""

import glob
import itertools
import os
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import FrameType
from typing import Annotated

import typer

from trainkit.errors import InputError, RunError, explained
from trainkit.launch import TO_GO_ON, fall_silent, launched_rank
from trainkit.signals import handled_by
from trainkit.streams import Tolerant, stdout_to_stderr

Config = Annotated[Path, typer.Argument(help="A YAML file.")]
Checkpoint = Annotated[Path, typer.Argument(help="A checkpoint, or a run folder.")]
Runs = Annotated[list[Path], typer.Argument(metavar="RUN...", help="Runs, sweeps, or folders of them.")]
Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Changes to the config: a.b=1, list+=item, ~key.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object; all else goes to stderr.")]
Debug = Annotated[bool, typer.Option("--debug", help="Show the whole traceback of an error.")]
TrustCode = Annotated[bool, typer.Option("--trust-code", help="Run the code that a checkpoint or run folder names.")]
CodeDir = Annotated[Path | None, typer.Option(metavar="FOLDER", help="Where that code is now, if it has moved.")]


@contextmanager
def command(debug: bool = False, keep_stdout_clean: bool = False) -> Iterator[None]:
    """Exit status 2 for a mistake in the input, and 1 for a run that failed."""
    with handled_by(_quit, signal.SIGINT):
        try:
            with stdout_to_stderr() if keep_stdout_clean else nullcontext():
                yield
        except BrokenPipeError:
            raise
        except Exception as error:
            Tolerant(sys.stdout).flush()
            print(explained(error, debug), file=sys.stderr)
            raise typer.Exit(2 if isinstance(error, InputError) else 1) from None


@contextmanager
def together() -> Iterator[None]:
    """Under torchrun, joins the other processes, of which one prints and one reports an error."""
    if launched_rank() is None:
        yield
        return
    from trainkit.engine.devices.group import claim_error_report, is_lost_peer, join

    if not join().is_first:
        fall_silent()
    try:
        yield
    except Exception as error:
        if not claim_error_report():
            os._exit(2 if isinstance(error, InputError) else 1)
        if is_lost_peer(error):
            raise RunError(f"another process has ended; {TO_GO_ON}") from error
        raise


def writing_into(out: Path, overrides: list[str] | None) -> list[str]:
    """The overrides, for a command that goes on in `out`."""
    from trainkit.config.save import value_text

    kept = [override for override in overrides or [] if not override.startswith("trainer.out=")]
    return [*kept, f"trainer.out={value_text(str(out))}"]


def _quit(number: int, frame: FrameType | None) -> None:
    """Ctrl-C when there is nothing to save, or for the second time. What was saved is whole."""
    if sys.stderr.isatty():
        os.write(2, b"\x1b[?25h\n")  # the progress bar hides the cursor
    os._exit(128 + number)


def files_and_overrides(arguments: list[str] | None) -> tuple[list[str], list[str]]:
    """The files come first, as many as the shell made of a glob. One in a folder like year=2024 has an = too."""

    def is_file(argument: str) -> bool:
        is_override = re.match(r"~(?!/)|[^/=]*=", argument)
        return not is_override or next(glob.iglob(argument), None) is not None or Path(argument).exists()  # noqa: PTH207

    files = list(itertools.takewhile(is_file, arguments or ()))
    return files, (arguments or [])[len(files) :]
