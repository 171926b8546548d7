"""What sets runs apart, and which of them are seeds of one experiment. It imports no torch."""

import os
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from trainkit.config.save import flattened
from trainkit.files.writing import without_nan
from trainkit.workflows.runs import Run, find_runs


def compare(paths: Sequence[str | os.PathLike[str]]) -> dict[str, Any]:
    """What `trainkit compare --json` prints. Groups that share a monitor come best first."""
    runs = find_runs(paths)
    settings = dict(zip(runs, differing_settings(runs), strict=True))
    groups = [_group(group, settings) for group in group_seeds(runs)]
    if len(monitors := {run.monitor for run in runs if run.monitor}) == 1:
        key, mode = monitors.pop()
        groups.sort(key=lambda group: standing(group["dev"].get(key), mode))
    described = [_described(run) | {"settings": settings[run]} for run in runs]
    return dict(without_nan({"runs": described, "groups": groups, "warnings": data_warnings(runs)}))


def over_seeds(scores: Sequence[float]) -> dict[str, Any]:
    """The spread is the sample standard deviation, which one seed does not have."""
    std = statistics.stdev(scores) if len(scores) > 1 else None
    return {"mean": statistics.mean(scores), "std": std, "count": len(scores)}


def standing(score: Mapping[str, Any] | None, mode: str) -> tuple[bool, float, float]:
    """Sorts by mean, then by the smaller spread. Means that differ by rounding alone are a tie."""
    if not score:
        return True, 0.0, 0.0
    return False, float(f"{score['mean']:.12g}") * (-1 if mode == "max" else 1), score["std"] or 0.0


def settings_of(run: Run) -> dict[str, Any]:
    """The config by dotted key, as overrides name them, without the seed and without what is null or empty."""
    return {key: value for key, value in flattened(run.config).items() if key != "seed" and value not in (None, [])}


def differing_settings(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """For each run, the settings in which the runs differ: the same keys for all, and None where one lacks a key.

    An option that a run lacks only because its component is of another type is no difference.
    """
    flats = {run: settings_of(run) for run in runs if "data" in run.config}
    keys = [key for key in {key: None for flat in flats.values() for key in flat} if _differs(key, [*flats.values()])]
    unbuilt = {run: run.trial.settings for run in runs if run.trial and run not in flats}
    keys += [key for key in {key: None for flat in unbuilt.values() for key in flat} if key not in keys]
    return [{key: (flats.get(run) or unbuilt.get(run, {})).get(key) for key in keys} for run in runs]


def group_seeds(runs: Sequence[Run]) -> list[list[Run]]:
    """The runs of one trial, or runs on the same data whose configs differ in the seed alone."""
    groups: dict[tuple[object, int], list[Run]] = {}
    repeats: dict[tuple[object, int | None], int] = {}
    for run in runs:
        same = repr([sorted(part.items()) for part in (settings_of(run), run.fingerprints)]) if run.config else run
        kind = (run.path.parent, run.trial.number) if run.trial else same
        repeats[kind, run.seed] = repeats.get((kind, run.seed), 0) + 1  # the same seed again is no second sample
        groups.setdefault((kind, repeats[kind, run.seed]), []).append(run)
    return list(groups.values())


def data_warnings(runs: Sequence[Run]) -> list[str]:
    """A line for each scored split whose data is not the same in all runs."""
    first_with: dict[str, dict[str, Run]] = {}
    for run in runs:
        for split, fingerprint in run.fingerprints.items():
            first_with.setdefault(split, {}).setdefault(fingerprint, run)
    pairs = {split: list(found.values())[:2] for split, found in first_with.items() if split != "train"}
    return [
        f"{pair[0].path} and {pair[1].path} were scored on different {split} data, so those scores do not compare"
        for split, pair in pairs.items()
        if len(pair) > 1
    ]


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


def _group(runs: list[Run], settings: Mapping[Run, dict[str, Any]]) -> dict[str, Any]:
    """A run that is halfway would drag down the mean of those that finished."""
    counted = [run for run in runs if run.status == "finished"] or runs
    splits = {split: None for run in counted for split in run.test_scores}
    return {
        "runs": [str(run.path) for run in runs],
        "settings": settings[next((run for run in runs if run.summary), runs[0])],
        "dev": _by_metric([run.dev_scores for run in counted]),
        "test": {split: _by_metric([run.test_scores.get(split, {}) for run in counted]) for split in splits},
    }


def _by_metric(results: list[dict[str, float | None]]) -> dict[str, Any]:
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
