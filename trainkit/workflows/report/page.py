"""Fills the page's template. Everything that goes into it is escaped, but for the files of this folder and plotly."""

import shlex
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from plotly.offline import get_plotlyjs

from trainkit.config.syntax import dump
from trainkit.errors import counted
from trainkit.files.layout import CONFIG, LAST
from trainkit.formatting import clock_text
from trainkit.version import __version__
from trainkit.workflows.comparison.compare import differing_settings
from trainkit.workflows.comparison.runs import Run
from trainkit.workflows.report.cells import cell_text, fixed_text, format_for, score_columns, score_rows, setting_cell
from trainkit.workflows.report.charts import diagnosis_chart, layer_charts
from trainkit.workflows.report.diagnosis import read_diagnosis
from trainkit.workflows.report.mistakes import Mistakes
from trainkit.workflows.report.overlays import curve_charts, sweep_charts
from trainkit.workflows.report.sections import Section, common_folder

_ASSETS = Path(__file__).parent / "assets"
_MOST_SETTINGS = 4  # in the table of runs


def render(sections: Sequence[Section], warnings: Sequence[str], mistakes: Sequence[Mistakes], is_live: bool) -> str:
    templates = Environment(
        loader=FileSystemLoader(_ASSETS),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    templates.filters |= {"fixed": fixed_text, "clock": clock_text, "setting": setting_cell, "yaml": dump}
    templates.filters |= {"counted": counted, "whole": "{:,}".format, "cell": cell_text}
    helpers = (curve_charts, sweep_charts, layer_charts, diagnosis_chart, read_diagnosis, score_columns, score_rows)
    templates.globals |= {it.__name__: it for it in (*helpers, format_for, settings_in, command, commands_for)}
    entries = [entry for section in sections for entry in section.entries]
    return templates.get_template("page.html").render(
        title=common_folder([it.run for it in entries]).name + (f"/{entries[0].name}" if len(entries) == 1 else ""),
        version=__version__,
        num_runs=len(entries),
        sections=sections,
        warnings=warnings,
        mistakes=mistakes,
        live_at=datetime.now().astimezone().strftime("%H:%M:%S") if is_live else None,
        plotly=get_plotlyjs(),
    )


def settings_in(section: Section) -> tuple[dict[int, dict[str, object]], list[str], list[str]]:
    """Those that differ, by entry; their keys; and the keys for the table of runs, of many only what a sweep varied."""
    runs = [entry.run for entry in section.entries]
    settings = differing_settings(runs)
    swept = {name for run in runs if run.trial for key in run.trial.settings for name in (key, f"{key}.type")}
    keys = list(settings[0])
    in_table = [key for key in keys if len(keys) <= _MOST_SETTINGS or key in swept]
    return {entry.number: own for entry, own in zip(section.entries, settings, strict=True)}, keys, in_table


def command(name: str, path: Path, *options: str) -> str:
    """With the whole path, so that it runs from any folder."""
    return shlex.join(["trainkit", name, str(path.resolve()), *options])


def commands_for(run: Run) -> dict[str, str]:
    """Those for which the folder has the files."""
    if not (run.path / CONFIG).is_file():
        return {}
    resume = {"resume": command("train", run.path, "--resume")} if (run.path / LAST).is_file() else {}
    serve = {"serve": command("serve", run.path)} if any(run.path.glob("*.pt*")) else {}
    return {"reproduce": command("train", run.path / CONFIG)} | resume | serve
