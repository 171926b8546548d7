"""The ways in which a command ends early, and the wording that their messages share."""

import difflib
import sysconfig
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Place:
    """Where a mistake is: in words, such as `train.csv:7`, and for a table as a row's index and a column's name."""

    text: str
    row: int | None = None
    column: str | None = None

    def __str__(self) -> str:
        return self.text


class InputError(ValueError):
    """A mistake in a command, config, data file or checkpoint. Each line of the message is one problem.

    Give either a `message`, or the parts from which "place: problem; fix" is made. A message alone has no `place`,
    and its first line is cut at "; " into `problem` and `fix`.
    `key` is the config key at fault, so that a caller who knows the config can add its file and line.
    """

    def __init__(
        self,
        message: str | None = None,
        key: str | None = None,
        *,
        place: Place | str | None = None,
        problem: str | None = None,
        fix: str | None = None,
    ) -> None:
        if message is None:
            message = (f"{place}: " if place else "") + (problem or "") + (f"; {fix}" if fix else "")
        if problem is None:
            problem, _, advice = message.partition("\n")[0].partition("; ")
            fix = fix or advice or None
        super().__init__(message, key)
        self.message, self.key = message, key
        self.place = Place(place) if isinstance(place, str) else place
        self.problem, self.fix = problem, fix

    def with_key(self, key: str | None) -> "InputError":
        """The same mistake, put down to another config key."""
        return InputError(self.message, key, place=self.place, problem=self.problem, fix=self.fix)

    def __str__(self) -> str:
        return f"{self.key}: {self.message}" if self.key else self.message


class RunError(RuntimeError):
    """Training could not go on: a non-finite loss, a full disk, no memory left."""


class Interrupted(SystemExit):
    """A signal ended the run, which was saved in `out`. Uncaught, it exits with 128 plus the signal."""

    def __init__(self, signal: int, out: Path) -> None:
        super().__init__(128 + signal)
        self.signal = signal
        self.out = out

    def __str__(self) -> str:
        return f"saved in {self.out}; to go on, run it again with resume=True"

    def __reduce__(self) -> tuple[type, tuple[int, Path]]:
        return Interrupted, (self.signal, self.out)


def suggest(word: object, choices: Iterable[str]) -> str:
    """The fix for an unknown name: the nearest valid spelling, or else the valid names."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(word).casefold(), by_folded, n=1)
    if nearest:
        return f"did you mean {by_folded[nearest[0]]}?"
    return f"choose from {listed(by_folded.values(), 24)}" if by_folded else "there is none to choose from"


def unreadable(path: Path, error: Exception) -> InputError:
    """For a config, a data file or a checkpoint that could not be opened or read."""
    if not isinstance(error, FileNotFoundError):
        reason = error.strerror if isinstance(error, OSError) else None
        return InputError(f"cannot read {path}: {reason or error}")
    if not path.parent.is_dir():
        return InputError(f"no such file: {path}; its folder is missing too")
    return InputError(f"no such file: {path}; {suggest(path.name, (other.name for other in path.parent.iterdir()))}")


def listed(names: Iterable[object], most: int = 8) -> str:
    """Names joined by commas, with a count in place of a long tail."""
    every = [str(name) for name in names]
    rest = f" and {len(every) - most:,} more" if len(every) > most else ""
    return ", ".join(every[:most]) + rest


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def shown(value: object) -> str:
    """A user's value, quoted and cut to fit in a one-line message."""
    return cut(repr(value), 60)


def cut(text: str, most: int = 200) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."


def missing_extra(what: str, extra: str, packages: str, key: str | None = None) -> InputError:
    return InputError(f"{what} needs trainkit's `{extra}` extra; add it with: pip install {packages}", key)


def is_user_file(filename: str) -> bool:
    """Whether code belongs to neither trainkit, torch, the command-line library nor Python itself."""
    path = Path(filename)
    if filename.startswith("<frozen") or path.is_relative_to(Path(__file__).parent):
        return False
    if "site-packages" in path.parts:
        return path.parts[path.parts.index("site-packages") + 1] not in ("torch", "typer", "click")
    return not path.is_relative_to(sysconfig.get_path("stdlib"))


def user_frames(error: BaseException) -> list[traceback.FrameSummary]:
    return [frame for frame in traceback.extract_tb(error.__traceback__) if is_user_file(frame.filename)]


def explained(error: Exception, debug: bool = False) -> str:
    """What a command prints when it fails. It always starts with `error:`."""
    kind, frames, ending = type(error).__name__, user_frames(error), traceback.format_exception_only(error)
    if debug:
        parts = [f"{kind} was raised\n", *traceback.format_exception(error)]
    elif isinstance(error, InputError | RunError):
        parts = [str(error)]
    elif frames or isinstance(error, SyntaxError):
        heading = "Traceback (your code only; --debug shows all):\n"
        parts = [f"{kind} in your code\n", heading, *traceback.format_list(frames), *ending]
    else:
        parts = [*ending, "--debug shows the traceback"]
    return "error: " + "".join(parts).rstrip()
