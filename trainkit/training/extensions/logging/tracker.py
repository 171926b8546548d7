"""What the experiment trackers share: one tracked run over all resumes, and failures that cost no training."""

import hashlib
import itertools
import json
import os
import re
import sys
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import Any, ClassVar

from trainkit.config.save import flattened
from trainkit.errors import missing_extra
from trainkit.files.layout import TRACKED
from trainkit.files.run_files import read_rows
from trainkit.files.writing import to_json, write_text
from trainkit.notes import note
from trainkit.training.view import TrainerView

Row = Mapping[str, Any]

_REST = 20  # times as long as the last sending took, so that a slow tracker gets a small share of the time
_RETRY_SECONDS = 60.0
_ROWS_AT_ONCE = 1000
_PRIVATE_IN_URL = re.compile(r"(?<=://)\S*@|\?\S+")


class Tracker:
    """Calls its client between steps and never from a thread, which could draw from training's random numbers.

    No option names a host, a store or an account: a resume may read its options from somebody else's run folder.
    """

    extra: ClassVar[str]  # also the client's module
    requirement: ClassVar[str]
    variables: ClassVar[dict[str, str]] = {}  # of the environment, set for the run where the user has not set them

    def __init__(self, run_name: str | None) -> None:
        if not find_spec(self.extra):
            raise missing_extra(f"the writer {self.extra}", self.extra, self.requirement)
        self.run_name = run_name

    def open(self, key: str, name: str | None, config: dict[str, Any], last_sent: int) -> int:
        """Find or create the tracked run that has this key. Returns the last step that it holds, or -1.

        `last_sent` is the answer for a tracker that cannot be asked.
        """
        raise NotImplementedError

    def send(self, rows: list[Row]) -> None:
        raise NotImplementedError

    def close(self, status: str, scores: dict[str, float]) -> None:
        raise NotImplementedError

    def initialize(self, trainer: TrainerView) -> None:
        self._trainer, self._is_open, self._is_failing, self._due = trainer, False, False, 0.0
        self._token, self._last_sent = uuid.uuid4().hex, -1
        if trainer.step:
            with suppress(KeyError, TypeError, ValueError, OverflowError):
                kept = self._bookmarks()[self.extra]
                self._token, self._last_sent = str(kept["token"]), int(kept["step"])
        self._waiting: list[Row] = []
        self._added = {name: value for name, value in self.variables.items() if name not in os.environ}
        os.environ.update(self._added)
        with self._guarded():
            self._keep_bookmark()
            self._flush()

    def write(self, record: Row) -> None:
        if self._is_open or not self._trainer.out:  # or else the next opening finds it in metrics.jsonl
            self._waiting.append(record)
        if (began := time.monotonic()) >= self._due:
            with self._guarded():
                self._flush()
                self._due = time.monotonic() + _REST * (time.monotonic() - began)

    def finalize(self) -> None:
        result = self._trainer.log.result
        status = "finished" if result else "failed" if isinstance(sys.exception(), Exception) else "interrupted"
        with self._guarded(is_last=True):
            self._flush()
            self.close(status, _final_scores(result or {}))
            self._keep_bookmark()  # not sooner: a kill loses what a client has in its buffer
        for name in self._added:
            os.environ.pop(name, None)

    def _flush(self) -> None:
        trainer = self._trainer
        rows: Iterable[Row] = self._waiting
        if not self._is_open:
            # Hashed, so that a folder from elsewhere can name neither a path nor a run that it did not start.
            key = hashlib.sha256(ascii(self._token).encode()).hexdigest()[:16]
            name = self.run_name or (str(trainer.out) if trainer.out else None)
            self._last_sent = self.open(key, name, flattened(trainer.provenance.config), self._last_sent)
            self._first_new, self._is_open = self._last_sent + 1, True
            rows = read_rows(trainer.out) if trainer.out else rows
        # No tracker forgets a step, so those that are taken again after a kill are not sent again.
        new = (row for row in rows if row["step"] >= self._first_new)
        while some := list(itertools.islice(new, _ROWS_AT_ONCE)):
            self.send(some)
            self._last_sent = some[-1]["step"]
        self._waiting, self._is_failing = [], False

    @contextmanager
    def _guarded(self, is_last: bool = False) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        except Exception as error:
            if is_last or not self._is_failing:
                outlook = "it lacks the end of this run" if is_last else "training goes on, and it is tried again"
                note(f"the writer {self.extra} failed with {type(error).__name__}; {outlook}")
                # A client's message may quote a credential, so it is no note, which would go into train.log.
                print(" ", _PRIVATE_IN_URL.sub("", str(error).partition("\n")[0])[:300], file=sys.stderr)
            self._is_open, self._is_failing = False, True
            self._due = time.monotonic() + max(_RETRY_SECONDS, _REST * (time.monotonic() - began))

    def _bookmarks(self) -> dict[str, Any]:
        with suppress(OSError, ValueError, TypeError, RecursionError):
            return dict(json.loads((self._trainer.out / TRACKED).read_bytes())) if self._trainer.out else {}
        return {}

    def _keep_bookmark(self) -> None:
        """Not in the checkpoint, which is older than what has been sent."""
        if self._trainer.out:
            own = {self.extra: {"token": self._token, "step": self._last_sent}}
            write_text(self._trainer.out / TRACKED, to_json(self._bookmarks() | own) + "\n")


def numbers_in(row: Row) -> dict[str, float]:
    return {key: value for key, value in row.items() if key != "step" and isinstance(value, int | float)}


def _final_scores(result: dict[str, Any]) -> dict[str, float]:
    """Such as `best/step`, `best/accuracy` and `test/accuracy`."""
    scores = flattened({name: result.get(name) for name in ("best", "test")})
    return numbers_in({key.replace(".metrics.", ".", 1).replace(".", "/"): value for key, value in scores.items()})
