"""`sweep.json`: what a sweep tries, and how each of its runs has ended. It is plain data."""

import json
import re
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from trainkit.errors import InputError
from trainkit.files.layout import SWEEP_RECORD
from trainkit.files.writing import write_text

RECORD, WINNER = SWEEP_RECORD, "best.yaml"

Status = Literal["pruned", "pending", "failed", "killed", "interrupted", "finished"]
"""A trial has the first of these that one of its runs has."""


def goes_on(status: str, error: str | None) -> bool:
    """Whether `--resume` takes a run up again. A failure to write is the disk's, and says nothing of the trial."""
    could_not_write = re.search("cannot write |No space left on device|Disk quota exceeded", error or "")
    return status in ("interrupted", "killed") or (status == "failed" and bool(could_not_write))


class Entry(BaseModel):
    """One run of a trial. It stays `pending` until its process has ended."""

    seed: int
    status: Status = "pending"
    score: FiniteFloat | None = None  # the monitored dev score, at the best step
    error: str | None = None


class Trial(BaseModel):
    """One choice of settings, with a run for each seed."""

    number: int
    settings: dict[str, Any]
    runs: list[Entry] = Field(min_length=1)

    def folder(self, seed: int) -> str:
        return f"trial-{self.number}-seed-{seed}"

    @property
    def status(self) -> Status:
        return min((entry.status for entry in self.runs), key=get_args(Status).index)

    @property
    def scores(self) -> list[float]:
        """One for each seed, or none: the seeds that happened to survive would flatter the trial."""
        scores = [entry.score for entry in self.runs if entry.score is not None]
        return scores if len(scores) == len(self.runs) and self.status in ("finished", "interrupted") else []


class Monitor(BaseModel):
    key: str
    mode: Literal["min", "max"]


class SweepRecord(BaseModel):
    format: Literal[1] = 1
    defaults: int = 1  # under 1, imbalanced classes too are monitored by the first metric
    keys: list[str]
    config: dict[str, Any] = {}  # what all trials start from, by dotted key; only ever compared
    monitor: Monitor | None = None  # known once a run has ended
    trials: list[Trial] = []


def write_record(folder: Path, record: SweepRecord) -> None:
    write_text(folder / RECORD, record.model_dump_json(indent=2) + "\n")


def read_record(folder: Path) -> SweepRecord:
    try:
        return SweepRecord.model_validate_json((folder / RECORD).read_bytes())
    except OSError as error:
        raise InputError(f"{folder / RECORD}: cannot read it: {error.strerror}") from None
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
        raise InputError(f"{folder / RECORD} is damaged, or from a later trainkit ({problem})") from None


def identity(settings: dict[str, Any]) -> str:
    """Not `==`, which takes true for 1."""
    return json.dumps(settings, sort_keys=True)
