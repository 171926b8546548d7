"""`trainkit compare`: what sets runs apart, and how they rank."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from trainkit.files.writing import without_nan
from trainkit.workflows.comparison.candidates import Candidate, candidates_of, counted_runs, over_seeds, settings_of
from trainkit.workflows.comparison.judgement import judge
from trainkit.workflows.comparison.runs import Run, find_runs


def compare(paths: Sequence[str | os.PathLike[str]]) -> dict[str, Any]:
    """What `trainkit compare --json` prints. Groups that compare stand together, the best first."""
    runs = find_runs(paths)
    settings, judgement = dict(zip(runs, differing_settings(runs), strict=True)), judge(candidates_of(runs))
    result = {
        "runs": [_described(run) | {"settings": settings[run]} for run in runs],
        "groups": [_group(candidate, settings) | {"rank": rank} for candidate, rank in judgement.in_order],
        "rankings": [ranking.plain() for ranking in judgement.rankings],
        "warnings": judgement.warnings,
    }
    return dict(without_nan(result))


def differing_settings(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """For each run, the settings in which the runs differ: the same keys for all, and None where one lacks a key.

    An option that a run lacks only because its component is of another type is no difference.
    """
    flats = {run: settings_of(run) for run in runs if "data" in run.config}
    keys = [key for key in {key: None for flat in flats.values() for key in flat} if _differs(key, [*flats.values()])]
    unbuilt = {run: run.trial.settings for run in runs if run.trial and run not in flats}
    keys += [key for key in {key: None for flat in unbuilt.values() for key in flat} if key not in keys]
    return [{key: (flats.get(run) or unbuilt.get(run, {})).get(key) for key in keys} for run in runs]


def _described(run: Run) -> dict[str, Any]:
    return {
        "out": str(run.path),
        "seed": run.seed,
        "status": run.status,
        "error": run.error,
        "steps": run.steps,
        "elapsed": run.elapsed,
        "monitor": run.monitor and {"key": run.monitor[0], "mode": run.monitor[1]},
        "best": None if run.best_step is None else {"step": run.best_step, "metrics": run.dev_scores},
        "test": run.test_scores,
    }


def _group(candidate: Candidate, settings: Mapping[Run, dict[str, Any]]) -> dict[str, Any]:
    runs, counted = candidate.runs, counted_runs(candidate.runs)
    splits = {split: None for run in counted for split in run.test_scores}
    return {
        "name": candidate.name,
        "runs": [str(run.path) for run in runs],
        "settings": settings[next((run for run in runs if run.summary), runs[0])],
        "dev": by_metric([run.dev_scores for run in counted]),
        "test": {split: by_metric([run.test_scores.get(split, {}) for run in counted]) for split in splits},
    }


def by_metric(results: list[dict[str, float | None]]) -> dict[str, Any]:
    scores: dict[str, list[float]] = {}
    for result in results:
        for name, score in result.items():
            if score is not None:
                scores.setdefault(name, []).append(score)
    return {name: over_seeds(values) for name, values in scores.items()}


def _differs(key: str, flats: list[dict[str, Any]]) -> bool:
    having = [flat for flat in flats if key in flat]
    if any(flat[key] != having[0][key] for flat in having):
        return True
    names = key.removesuffix(".type").split(".")
    types = [".".join([*names[:end], "type"]) for end in range(1, len(names))]
    kinds = {repr([flat.get(name) for name in types]) for flat in having}
    return any(repr([flat.get(name) for name in types]) in kinds for flat in flats if key not in flat)
