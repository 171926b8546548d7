"""`sweep.json`: what a sweep tries, and how each of its runs has ended. It is plain data."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from trainkit.errors import InputError

RECORD, WINNER = "sweep.json", "best.yaml"


class Entry(BaseModel):
    """One run of a trial. It stays `pending` until it has ended for good."""

    seed: int
    status: Literal["pending", "finished", "pruned", "failed"] = "pending"
    error: str | None = None


class Trial(BaseModel):
    """One choice of settings, with a run for each seed."""

    number: int
    settings: dict[str, Any]
    runs: list[Entry]

    def folder(self, seed: int) -> str:
        return f"trial-{self.number}-seed-{seed}"


class SweepRecord(BaseModel):
    format: Literal[1] = 1
    keys: list[str]
    trials: list[Trial] = []


def read_record(folder: Path) -> SweepRecord:
    try:
        return SweepRecord.model_validate_json((folder / RECORD).read_bytes())
    except OSError as error:
        raise InputError(f"{folder / RECORD}: cannot read it: {error.strerror}") from None
    except ValidationError as error:
        first = error.errors()[0]
        problem = f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
        raise InputError(f"{folder / RECORD} is damaged, or from a later trainkit ({problem})") from None
