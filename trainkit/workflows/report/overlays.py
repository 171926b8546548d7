"""The charts that all runs share: their curves, and a sweep's scores against its settings."""

import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from trainkit.workflows.comparison.runs import number
from trainkit.workflows.report.charts import GREY, Chart, Trace, as_text, axis, named_ticks, setting_text
from trainkit.workflows.report.sections import FEW_RUNS, Entry

_MOST_RATES = 8


def curve_charts(entries: Sequence[Entry]) -> list[Chart]:
    """With more than a few runs, train and dev get a chart each."""
    charts: dict[str, Chart] = {}
    for entry in entries:
        curves = entry.curves.own
        rates = [key for key in curves if key.partition("/")[0] == "lr"]
        for key in curves:
            split, _, score = key.partition("/")
            if key in rates[_MOST_RATES:]:
                continue
            is_paired = len(entries) <= FEW_RUNS and split in ("train", "dev")
            title = "learning rate" if split == "lr" else score if is_paired else key
            chart = charts.setdefault(title, Chart(title, []))
            is_faint = is_paired and split == "train" and f"dev/{score}" in curves
            if is_paired:
                chart.remark = "dev; train is pale" if is_faint else chart.remark or split
            elif key in rates and len(rates) > _MOST_RATES:
                chart.remark = f"the first {_MOST_RATES} of a run's rates; TensorBoard has all"
            chart.curves.append(_overlaid(entry, key, is_faint))
    if len({repr(entry.run.config.get("loss")) for entry in entries if entry.run.summary}) > 1:
        for title in charts.keys() & {"loss", "train/loss", "dev/loss"}:
            charts[title].remark = "the runs have different losses, which do not compare"
    monitored = {entry.run.monitor[0] for entry in entries if entry.run.monitor}

    def order(title: str) -> tuple[bool, ...]:
        score = title.removeprefix("dev/").removeprefix("train/")
        return score != "loss", score not in monitored, title != "learning rate"

    return [charts[title] for title in sorted(charts, key=order)]


def sweep_charts(entries: Sequence[Entry]) -> Iterator[Chart]:
    sweeps: dict[tuple[Any, str], list[tuple[Entry, dict[str, Any]]]] = {}
    for entry in entries:
        run = entry.run
        if run.trial and run.monitor and run.score is not None:
            sweeps.setdefault((run.path.parent, run.monitor[0]), []).append((entry, run.trial.settings))
    for (folder, score), trials in sweeps.items():
        for key in {key: None for _, settings in trials for key in settings}:
            chart = _against(key, score, [(entry, settings.get(key)) for entry, settings in trials])
            chart.remark = folder.name if len(sweeps) > 1 else ""
            yield chart


def _overlaid(entry: Entry, key: str, is_faint: bool) -> dict[str, Any]:
    curve, best = entry.curves.own[key], None
    if entry.run.best_step and curve.at_best is not None and not is_faint:
        best = {"places": entry.curves.places([entry.run.best_step]), "value": curve.at_best}
    style = {"name": as_text(f"{entry.name}  {key}"), "colour": entry.colour, "dash": entry.dash, "isFaint": is_faint}
    points = {"places": entry.curves.places(curve.steps), "values": curve.values, "spread": curve.spread}
    return {"run": entry.number, "best": best} | style | points


def _against(key: str, score: str, points: list[tuple[Entry, Any]]) -> Chart:
    values = [value for _, value in points]
    xaxis: dict[str, Any] = {}
    if all(number(value) is not None and not isinstance(value, bool) for value in values):
        places, ticks = values, sorted(set(values))
        xaxis["type"] = "log" if 0 < 8 * ticks[0] <= ticks[-1] else "linear"
        xaxis |= {"tickvals": ticks, "ticktext": [f"{tick:.3g}" for tick in ticks]} if len(ticks) <= 6 else {}
    else:
        names = list(dict.fromkeys(map(setting_text, values)))
        places = [names.index(setting_text(value)) for value in values]
        xaxis = named_ticks(names) | {"range": [-0.5, len(names) - 0.5]}
    traces, finished = [], dict[float, list[float]]()
    for (entry, value), place in zip(points, places, strict=True):
        symbol = "circle" if entry.run.status == "finished" else "circle-open"
        traces.append(_dot(place, entry.run.score, entry, symbol) | {"text": [as_text(setting_text(value))]})
        if entry.run.status == "finished" and entry.run.score is not None:
            finished.setdefault(place, []).append(entry.run.score)
    means = {place: statistics.mean(scores) for place, scores in finished.items() if len(scores) > 1}
    mean = {
        "x": list(means),
        "y": list(means.values()),
        "mode": "markers",
        "marker": {"symbol": "line-ew-open", "size": 22, "color": GREY, "line": {"width": 2}},
        "hovertemplate": "mean: <b>%{y:.5~g}</b><extra></extra>",
    }
    return Chart(key, [mean, *traces], {"xaxis": xaxis, "yaxis": axis(f"dev {score}")})


def _dot(x: float | None, y: float | None, entry: Entry, symbol: str) -> Trace:
    return {
        "x": [x],
        "y": [y],
        "name": as_text(entry.name),
        "meta": entry.number,
        "mode": "markers",
        "marker": {"symbol": symbol, "size": 9, "color": entry.colour},
        "cliponaxis": False,
        "hovertemplate": "%{fullData.name}<br>%{text}: <b>%{y:.5~g}</b><extra></extra>",
    }
