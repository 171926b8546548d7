"""Values as the page's tables show them. The numbers of a column share one format."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from trainkit.files.folds import HELD_OUT
from trainkit.workflows.comparison.candidates import counted_runs, shown_score
from trainkit.workflows.comparison.compare import by_metric
from trainkit.workflows.comparison.runs import Run
from trainkit.workflows.report.sections import Section

Format = Callable[[float | None], str]


@dataclass
class ScoreColumn:
    title: str
    by_run: dict[int, str]  # by the number of its entry
    means: list[str]  # by group; empty if each has one run


def format_for(column: Iterable[float | None]) -> Format:
    sizes = [abs(value) for value in column if value] or [1.0]
    spec = ".0f" if min(sizes) >= 100 and max(sizes) >= 1e4 else ".4f"
    if min(sizes) < 1e-3 or max(sizes) >= 1e9:
        spec = ".3e"
    return lambda value: "" if value is None else format(value, spec)


def fixed_text(value: float | None) -> str:
    """For shares and probabilities."""
    return "n/a" if value is None else f"{value:.4f}"


def cell_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, default=str, ensure_ascii=False)


def setting_cell(value: Any) -> str:
    """Without an exponent, which would set 1e-05 beside 0.001."""
    if isinstance(value, float) and 1e-12 <= abs(value) < 1e12:
        return np.format_float_positional(value, precision=6, fractional=False, trim="-")
    return cell_text(value)


def score_columns(section: Section) -> list[ScoreColumn]:
    """The scores that `compare` shows, beginning with the one that ranks."""
    runs = [entry.run for entry in section.entries]
    splits = list({split: None for run in runs for split in _splits_of(run)})
    splits.sort(key=lambda split: (split != HELD_OUT, split != "dev"))
    keys = {_key_of(group.candidate.runs): None for group in section.groups}
    return [_column(section, split, key) for split in splits for key in keys if key]


def score_rows(run: Run) -> tuple[list[str], dict[str, list[str]]]:
    """The names of all its scores, and their cells by split."""
    rows = _splits_of(run)
    rows |= {f"trivial on {split}": scores for split, scores in run.trivial_scores.items() if split in rows}
    formats = {name: format_for(it.get(name) for it in rows.values()) for scores in rows.values() for name in scores}
    return list(formats), {split: [text(it.get(name)) for name, text in formats.items()] for split, it in rows.items()}


def _splits_of(run: Run) -> dict[str, dict[str, float | None]]:
    return ({"dev": run.dev_scores} if run.dev_scores else {}) | run.test_scores


def _key_of(runs: Sequence[Run]) -> str | None:
    scored = (name for run in counted_runs(runs) for scores in _splits_of(run).values() for name in scores)
    return shown_score([run.monitor[0] for run in runs if run.monitor], scored)


def _column(section: Section, split: str, key: str) -> ScoreColumn:
    scores = {entry.number: _splits_of(entry.run).get(split, {}).get(key) for entry in section.entries}
    text, means = format_for(scores.values()), []
    for group in section.groups if len(scores) > len(section.groups) else ():
        found = by_metric([_splits_of(run).get(split, {}) for run in counted_runs(group.candidate.runs)]).get(key, {})
        means.append(" ± ".join(text(found[part]) for part in ("mean", "std") if found.get(part) is not None))
    return ScoreColumn(f"{split} {key}", {number: text(score) for number, score in scores.items()}, means)
