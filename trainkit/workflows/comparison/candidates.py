"""What gets a rank: the seeds of one experiment, a trial of a sweep, or the folds of a cross-validation."""

import os
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from trainkit.config.save import flattened
from trainkit.files.folds import HELD_OUT, holds_folds
from trainkit.workflows.comparison.runs import Run

_ENDED = ("finished", "interrupted")


@dataclass(eq=False)
class Candidate:
    name: str
    runs: list[Run]
    monitor: tuple[str, str] | None
    scores: list[float]  # the monitored one of each seed or fold; none if it cannot be ranked
    why_unranked: str = "without a dev score"
    sweep: Path | None = None
    has_folds: bool = False

    @property
    def score(self) -> dict[str, Any] | None:
        return over_seeds(self.scores) if self.scores else None

    @cached_property
    def fingerprints(self) -> frozenset[str]:
        """Of the data that the scores are on."""
        split = HELD_OUT if self.has_folds else "dev"
        return frozenset(run.fingerprints[split] for run in self.runs if split in run.fingerprints)

    @property
    def jackknife(self) -> list[float]:
        """The mean score of the seeds without each part of dev in turn, if each has recorded those."""
        by_run = [run.jackknife for run in counted_runs(self.runs)]
        is_whole = len(set(map(len, by_run))) == 1 and len(self.fingerprints) == 1
        return list(map(statistics.mean, zip(*by_run, strict=True))) if is_whole else []


def candidates_of(runs: Sequence[Run]) -> list[Candidate]:
    return [_of_folds(group) if _is_fold(group[0]) else _of_seeds(group) for group in group_seeds(runs)]


def group_seeds(runs: Sequence[Run]) -> list[list[Run]]:
    """The runs of one trial or one cv, or runs on the same data whose configs differ in the seed alone."""
    groups: dict[object, list[Run]] = {}
    repeats: dict[tuple[object, int | None], int] = {}
    for run in runs:
        same = repr([sorted(part.items()) for part in (settings_of(run), run.fingerprints)]) if run.config else run
        kind = (run.path.parent, run.trial.number) if run.trial else same
        repeats[kind, run.seed] = repeats.get((kind, run.seed), 0) + 1  # the same seed again is no second sample
        groups.setdefault(run.path.parent if _is_fold(run) else (kind, repeats[kind, run.seed]), []).append(run)
    return list(groups.values())


def counted_runs(runs: Sequence[Run]) -> list[Run]:
    """Those that a mean is over. One that is still going, or has failed, would drag it down."""
    return [run for run in runs if run.status in _ENDED] or list(runs)


def over_seeds(scores: Sequence[float]) -> dict[str, Any]:
    """The spread is the sample standard deviation, which one seed does not have."""
    std = statistics.stdev(scores) if len(scores) > 1 else None
    return {"mean": statistics.mean(scores), "std": std, "count": len(scores)}


def shown_score(monitored: Iterable[str], scored: Iterable[str]) -> str | None:
    """The one that a table of runs has: the monitored score, or else the first metric, or else the loss."""
    return next(iter([*monitored, *sorted(scored, key=lambda name: name == "loss")]), None)


def settings_of(run: Run) -> dict[str, Any]:
    """The config by dotted key, as overrides name them, without the seed, the fold's number and what is empty."""
    flat = flattened(run.config).items()
    return {key: value for key, value in flat if key not in ("seed", "data.fold.number") and value not in (None, [])}


def _is_fold(run: Run) -> bool:
    return run.fold is not None and holds_folds(run.path.parent)


def _of_seeds(runs: list[Run]) -> Candidate:
    """With a seed lost there is no rank, as the seeds that happened to survive would flatter it."""
    trial, counted = runs[0].trial, counted_runs(runs)
    candidate = Candidate(_name(runs), runs, _monitor(runs), [], sweep=runs[0].path.parent if trial else None)
    statuses = [run.status for run in runs] + ([trial.status] if trial else [])
    if lost := next((status for status in statuses if status not in (*_ENDED, "running")), None):
        candidate.why_unranked = f"with a {lost} run"
    elif all(run.score is not None for run in counted):
        candidate.scores = [run.score for run in counted if run.score is not None]
    return candidate


def _of_folds(runs: list[Run]) -> Candidate:
    runs, monitor = sorted(runs, key=lambda run: run.fold or ()), _monitor(runs)
    candidate = Candidate(str(runs[0].path.parent), runs, monitor, [], has_folds=True)
    if monitor:
        found = [run.test_scores.get(HELD_OUT, {}).get(monitor[0]) for run in runs]
        scores = [score for score in found if score is not None]
        candidate.scores = scores if runs[0].fold == (1, len(scores)) and scores[1:] else []
        candidate.why_unranked = "without a score for each fold"
    return candidate


def _monitor(runs: list[Run]) -> tuple[str, str] | None:
    return next((run.monitor for run in runs if run.monitor), None)


def _name(runs: list[Run]) -> str:
    """As a shell would expand it: runs/trec/{1,2,3}."""
    paths = [str(run.path) for run in runs]
    if len(paths) == 1:
        return paths[0]
    shared = os.path.commonprefix(paths).rstrip("0123456789")  # noqa: RUF071 (part of a name is meant)
    tails = [path.removeprefix(shared) for path in paths]
    return f"{shared}{{{','.join(tails if len(tails) <= 5 else [*tails[:3], '...', tails[-1]])}}}"
