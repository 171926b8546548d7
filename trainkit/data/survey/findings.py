"""What a check has found, and what it could not look at."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from trainkit.errors import InputError, RunError, user_frames

_SECTIONS = ("data", "model", "cost")


class Findings:
    def __init__(self, debug: bool) -> None:
        self.debug = debug
        self.data: dict[str, Any] = {}
        self.model: dict[str, Any] = {}
        self.cost: dict[str, Any] = {}
        self._findings: list[dict[str, Any]] = []
        self._not_checked: dict[str, str] = {}
        self._notes: list[str] = []

    def warn(self, code: str, message: str, fix: str, where: str | None = None) -> None:
        self.add("warning", code, message, fix, where)

    def add(self, level: str, code: str, message: str, fix: str, where: str | None = None) -> None:
        self._findings.append({"code": code, "level": level, "where": where, "message": message, "fix": fix})

    def skip(self, what: str, reason: str) -> None:
        self._not_checked.setdefault(what, reason)

    def add_note(self, line: str) -> None:
        self._notes.append(line.removeprefix("note: "))

    @contextmanager
    def stopping(self, code: str, doing: str = "", where: str | None = None) -> Iterator[None]:
        """Around what training does too: an exception ends the block, and is an error."""
        try:
            yield
        except Exception as error:
            if self.debug:
                raise
            places = [f"{frame.filename}:{frame.lineno}" for frame in user_frames(error)]
            is_explained = isinstance(error, InputError | RunError)
            fix = "Training would stop here; correct this" + ("." if is_explained else ". --debug shows the traceback.")
            message = f"{doing}: {error_text(error)}" if doing else error_text(error)
            self.add("error", code, message, fix, where or (places[-1] if places else None))

    @contextmanager
    def attempting(self, what: str) -> Iterator[None]:
        """Around what only a check does: an exception ends the block, and says nothing about training."""
        try:
            yield
        except Exception as error:
            if self.debug:
                raise
            self.skip(what, f"the attempt failed with {error_text(error).splitlines()[0]}")

    def result(self) -> dict[str, Any]:
        findings = sorted(self._findings, key=lambda finding: finding["level"] != "error")
        sections = {name: vars(self)[name] or None for name in _SECTIONS}
        unreached = {name: "an error came first" for name in _SECTIONS if not sections[name]}
        return {
            "ok": all(finding["level"] != "error" for finding in findings),
            "findings": findings,
            "not_checked": [{"what": what, "reason": why} for what, why in (self._not_checked | unreached).items()],
            **sections,
            "notes": self._notes,
        }


def error_text(error: Exception) -> str:
    text = str(error) if isinstance(error, InputError | RunError) else f"{type(error).__name__}: {error}"
    return "\n".join([text, *getattr(error, "__notes__", ())])


def percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 or not share else "under 0.1%"
