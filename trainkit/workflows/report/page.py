"""Fills the page's template. Everything that goes into it is escaped, but for the files of this folder and plotly."""

import itertools
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from trainkit.config.syntax import dump
from trainkit.errors import counted
from trainkit.formatting import clock_text, number_text
from trainkit.version import __version__
from trainkit.workflows.comparison.candidates import over_seeds
from trainkit.workflows.comparison.compare import differing_settings
from trainkit.workflows.comparison.judgement import data_warnings, standing
from trainkit.workflows.report.charts import diagnosis_chart, layer_charts, setting_text
from trainkit.workflows.report.diagnosis import read_diagnosis
from trainkit.workflows.report.entries import Entry, common_folder
from trainkit.workflows.report.mistakes import Mistakes
from trainkit.workflows.report.overlays import curve_charts, sweep_charts

_ASSETS = Path(__file__).parent / "assets"


@dataclass
class Seeds:
    """The runs of one experiment, and the monitored score over those that finished."""

    entries: list[Entry]
    score: dict[str, Any] | None


def render(entries: Sequence[Entry], mistakes: Sequence[Mistakes]) -> str:
    templates = Environment(
        loader=FileSystemLoader(_ASSETS),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    templates.filters |= {"score": number_text, "clock": clock_text, "setting": setting_text, "yaml": dump}
    templates.filters |= {"counted": counted, "whole": "{:,}".format, "cell": _cell_text}
    templates.globals |= {"layer_charts": layer_charts, "diagnosis_chart": diagnosis_chart}
    runs, groups = [entry.run for entry in entries], list(_groups(entries))
    monitors, warnings = {run.monitor for run in runs if run.monitor}, data_warnings(runs)
    monitor = next(iter(monitors)) if len(monitors) == 1 else None
    return templates.get_template("page.html").render(
        title=common_folder(runs).name + (f"/{entries[0].name}" if len(entries) == 1 else ""),
        version=__version__,
        entries=entries,
        groups=groups,
        monitor=monitor and monitor[0],
        winner=_winner(groups, monitor[1]) if monitor and not warnings else None,
        warnings=warnings,
        settings=differing_settings(runs),
        swept={name for run in runs if run.trial for key in run.trial.settings for name in (key, f"{key}.type")},
        tests=list({split: None for run in runs for split in run.test_scores}),
        sweep_charts=list(sweep_charts(entries)),
        curve_charts=curve_charts(entries),
        mistakes=mistakes,
        diagnoses=[read_diagnosis(run.path) for run in runs],
        plotly=get_plotlyjs(),
    )


def _groups(entries: Sequence[Entry]) -> Iterator[Seeds]:
    for _, group in itertools.groupby(entries, lambda entry: entry.group):
        seeds = list(group)
        scores = [it.run.score for it in seeds if it.run.status == "finished" and it.run.score is not None]
        yield Seeds(seeds, over_seeds(scores) if scores else None)


def _winner(groups: list[Seeds], mode: str) -> Seeds | None:
    """One seed that is left of several is no match for a mean."""
    whole = [seeds for seeds in groups if seeds.score and seeds.score["count"] == len(seeds.entries)]
    return min(whole, key=lambda seeds: standing(seeds.score, mode)) if whole and len(groups) > 1 else None


def _cell_text(value: Any) -> str:
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value, default=str)
    return text if len(text) <= 500 else f"{text[:499]}…"
