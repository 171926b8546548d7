"""Finds run folders and reads what they say of themselves. It imports no torch and opens no checkpoint."""

import math
import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from trainkit.config.load import read_saved_config
from trainkit.errors import InputError
from trainkit.files.folds import fold_folders, holds_folds
from trainkit.files.layout import CONFIG, SUMMARY
from trainkit.files.run_files import is_locked, read_rows, read_summary
from trainkit.notes import note
from trainkit.workflows.comparison.sweep_record import RECORD, SweepRecord, Trial, read_record

MAX_DEPTH = 3  # as in runs/<config name>/<number>, below a project's folder


@dataclass(eq=False)
class Run:
    """A run folder may come from anywhere, so each property checks the type of what it reads."""

    path: Path
    status: str  # running, finished, interrupted, failed or killed; in a sweep also pruned
    summary: dict[str, Any] = field(default_factory=dict)
    config: dict[str, Any] = field(default_factory=dict)  # empty for a Trainer that was made in Python
    trial: Trial | None = None
    error: str | None = None  # why it failed

    @property
    def seed(self) -> int | None:
        return seed if isinstance(seed := self.config.get("seed"), int) else None

    @property
    def monitor(self) -> tuple[str, Literal["min", "max"]] | None:
        """The dev score that picked the best step, and `min` or `max`."""
        key, mode = _at(self.summary, "monitor", "key"), _at(self.summary, "monitor", "mode")
        return (key, mode) if isinstance(key, str) and mode in ("min", "max") else None

    @property
    def best_step(self) -> int | None:
        return step if isinstance(step := self._best.get("step"), int) else None

    @property
    def dev_scores(self) -> dict[str, float | None]:
        """At the best step so far."""
        return _scores(self._best.get("metrics"))

    @property
    def score(self) -> float | None:
        """The monitored one of them."""
        return self.dev_scores.get(self.monitor[0]) if self.monitor else None

    @property
    def steps(self) -> int | None:
        return steps if isinstance(steps := self._latest.get("step", self.summary.get("steps")), int) else None

    @property
    def elapsed(self) -> float | None:
        return number(self._latest.get("elapsed", self.summary.get("elapsed")))

    @property
    def test_scores(self) -> dict[str, dict[str, float | None]]:
        """By split: `test`, or the names of several."""
        test = _mapping(self.summary.get("test"))
        splits = {"test": test} if isinstance(test.get("samples"), int) else test
        return {name: _scores(_at(result, "metrics")) for name, result in splits.items()}

    @property
    def fingerprints(self) -> dict[str, str]:
        return {split: str(value) for split, value in _mapping(self.summary.get("fingerprints")).items() if value}

    @property
    def fold(self) -> tuple[int, int] | None:
        """Its number, and how many folds there are."""
        number, count = _at(self.config, "data", "fold", "number"), _at(self.config, "data", "fold", "of")
        return (number, count) if isinstance(number, int) and isinstance(count, int) else None

    @property
    def trivial_scores(self) -> dict[str, dict[str, float | None]]:
        """By split, of the predictor that ignores its inputs."""
        return {split: _scores(scores) for split, scores in _mapping(self.summary.get("trivial")).items()}

    @property
    def jackknife(self) -> list[float]:
        """The monitored score without each part of dev in turn. Empty unless all are known."""
        stored = self.summary.get("jackknife")
        scores = list(map(number, stored)) if isinstance(stored, list) else []
        return [] if None in scores else [score for score in scores if score is not None]

    def rows(self) -> Iterator[dict[str, Any]]:
        with suppress(OSError):
            yield from read_rows(self.path)

    def validations(self) -> Iterator[tuple[float | None, dict[str, Any]]]:
        """The monitored score of each, with its row."""
        if self.monitor:
            key = self.monitor[0]
            yield from ((number(row.get(f"dev/{key}", row.get(key))), row) for row in self.rows() if "dev/loss" in row)

    @property
    def _has_ended(self) -> bool:
        """Until then, the summary is as it was written at the start."""
        return self.summary.get("status") not in ("running", "killed")

    @cached_property
    def _latest(self) -> dict[str, Any]:
        return {} if self._has_ended else next(iter(deque(self.rows(), maxlen=1)), {})

    @cached_property
    def _best(self) -> dict[str, Any]:
        """From the rows where the summary does not say, as without `save_best_dev`."""
        best = _mapping(self.summary.get("best"))
        if not self.monitor or (self._has_ended and self.monitor[0] in _mapping(best.get("metrics"))):
            return best
        key, sign = self.monitor[0], 1 if self.monitor[1] == "max" else -1
        scored = ((score, row) for score, row in self.validations() if score is not None)
        if not (found := max(scored, key=lambda pair: sign * pair[0], default=None)):
            return best
        metrics = {name.removeprefix("dev/"): value for name, value in found[1].items() if name.startswith("dev/")}
        return {"step": found[1]["step"], "metrics": metrics | {key: found[0]}}


def find_runs(paths: Sequence[str | os.PathLike[str]]) -> list[Run]:
    """Each path is a run, a sweep, or a folder of those. A run that is named twice comes once."""
    runs: dict[Path, Run] = {}
    for path in map(Path, paths):
        if not path.is_dir():
            raise InputError(f"{path} is not a folder; name the folder of a run or a sweep, or a folder of runs")
        found = list(_runs_under(path, MAX_DEPTH))
        if not found and (path / RECORD).is_file():
            raise InputError(f"{path} holds a sweep that has no run yet")
        if not found:
            raise InputError(f"{path} holds no run; a run's folder has a {SUMMARY}")
        for run in found:
            runs.setdefault(run.path.resolve(), run)
    return list(runs.values())


def run_in(path: Path) -> Run | None:
    """None if the folder holds no run."""
    summary = read_summary(path)
    if summary.get("status") == "running" and not is_locked(path):
        summary = read_summary(path)  # it may have ended in between
        summary |= {"status": "killed"} if summary.get("status") == "running" else {}
    if not summary:
        return None
    run = Run(path, str(summary.get("status")), summary, error=str(summary.get("error") or "") or None)
    if (path / CONFIG).is_file():
        try:
            run.config = read_saved_config(path / CONFIG)
        except InputError as error:
            note(f"{error}; its settings are left out")
    return run


def sweep_runs(folder: Path, record: SweepRecord) -> Iterator[Run]:
    """Those that have begun. One that ended before its first step has no folder, and comes without scores."""
    for trial in record.trials:
        for entry in trial.runs:
            path = folder / trial.folder(entry.seed)
            run = run_in(path) or Run(path, entry.status, config={"seed": entry.seed})
            if entry.status == "pruned" or (entry.error and run.status not in ("running", "finished")):
                run.status, run.error = entry.status, entry.error
            if run.summary or run.error or entry.status in ("interrupted", "killed"):
                run.trial = trial
                yield run


def number(value: Any) -> float | None:
    """None for anything that cannot be a score."""
    with suppress(OverflowError):
        if type(value) in (int, float) and math.isfinite(value):
            return float(value)
    return None


def _runs_under(folder: Path, depth: int) -> Iterator[Run]:
    if (folder / RECORD).is_file():
        yield from sweep_runs(folder, read_record(folder))
    elif run := run_in(folder):
        is_trial = depth == MAX_DEPTH and (folder.parent / RECORD).is_file()
        siblings = sweep_runs(folder.parent, read_record(folder.parent)) if is_trial else ()
        yield next((sibling for sibling in siblings if sibling.path == folder), run)
    elif holds_folds(folder):
        yield from filter(None, map(run_in, fold_folders(folder)))
    elif depth:
        for child in sorted(folder.glob("[!.]*/"), key=_counting_order):
            yield from _runs_under(child, depth - 1)


def _counting_order(path: Path) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split("([0-9]+)", path.name)]


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = _mapping(value).get(key)
    return value


def _scores(metrics: Any) -> dict[str, float | None]:
    return {name: number(score) for name, score in _mapping(metrics).items()}
