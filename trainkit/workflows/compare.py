"""What sets runs apart, and which of them are seeds of one experiment. It imports no torch."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from trainkit.workflows.runs import Run


def settings_of(run: Run) -> dict[str, Any]:
    """The config by dotted key, as overrides name them, without the seed and without what is null or empty."""
    return dict(_flat({key: value for key, value in run.config.items() if key != "seed"}, ""))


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
        same = json.dumps([settings_of(run), run.fingerprints], sort_keys=True) if run.config else run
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


def _flat(value: Any, key: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list) and all(isinstance(item, dict) for item in value):
        value = dict(enumerate(value))
    if isinstance(value, dict):
        for name, item in value.items():
            yield from _flat(item, f"{key}.{name}".removeprefix("."))
    elif value is not None:
        yield key, value


def _differs(key: str, flats: list[dict[str, Any]]) -> bool:
    having = [flat for flat in flats if key in flat]
    if any(flat[key] != having[0][key] for flat in having):
        return True
    names = key.removesuffix(".type").split(".")
    types = [".".join([*names[:end], "type"]) for end in range(1, len(names))]
    kinds = {repr([flat.get(name) for name in types]) for flat in having}
    return any(repr([flat.get(name) for name in types]) in kinds for flat in flats if key not in flat)
