"""How well probabilities rank the samples, and how true they are: precision-recall, ROC and reliability curves."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainkit.inference.outcomes import Chances
from trainkit.metrics.probabilities import area_under_roc, average_precision
from trainkit.workflows.report.charts import COLOURS, GREY, Chart, Trace, as_text, axis
from trainkit.workflows.report.curves import rounded

_RECALLS = np.linspace(0, 1, 101)
_MOST_CURVES, _BINS = 6, 15
_SHARE = {"range": [-0.03, 1.03]}
_DIAGONAL = {"x": [0, 1], "y": [0, 1]}


@dataclass
class Ranked:
    """One class against the rest. Each array has a value for each of `_RECALLS`."""

    average_precision: float
    auroc: float
    share: float
    precisions: NDArray[np.float64]
    false_rates: NDArray[np.float64]
    thresholds: NDArray[np.float64] | None = None


def ranked_classes(chances: Chances) -> dict[str, Ranked]:
    """Those that some samples have, and others lack."""
    found = {}
    for name, log_odds, truth in zip(chances.names, chances.log_odds.T, chances.truth.T, strict=True):
        if truth.any() and not truth.all():
            order = log_odds.argsort(descending=True)
            falling, hits = log_odds[order], truth[order].cumsum(0).numpy()
            ends = np.flatnonzero(np.append(falling[1:] != falling[:-1], True))  # no threshold parts a tie
            recalls, false_rates = hits[ends] / hits[-1], (ends + 1 - hits[ends]) / (len(hits) - hits[-1])
            wanted = np.maximum(_RECALLS - 1e-12, 1e-12)
            reached = ends[np.searchsorted(recalls, wanted)]
            found[name] = Ranked(
                average_precision(log_odds, truth),
                area_under_roc(log_odds, truth),
                hits[-1] / len(hits),
                hits[reached] / (reached + 1),
                np.interp(wanted, np.append(0, recalls), np.append(0, false_rates)),
                falling[reached].double().sigmoid().numpy(),
            )
    return found


def probability_charts(chances: Chances, ranked: Mapping[str, Ranked], classes: Mapping[str, Any]) -> list[Chart]:
    """Of two classes, the positive one is drawn. Of more, the mean and the weakest."""
    names = [chances.positive] if chances.positive else sorted(ranked, key=lambda name: ranked[name].average_precision)
    drawn = [(name, ranked[name]) for name in names[:_MOST_CURVES] if name in ranked]
    if not drawn:
        return [_reliability(chances)]
    which = f"{names[0]} against the rest"
    if drawn[1:]:
        drawn.insert(0, ("mean", _mean([*ranked.values()])))
        which = "each class against the rest"
    if names[_MOST_CURVES:]:
        which = f"the {_MOST_CURVES} weakest of {len(names):,} classes; the table of classes has the area of each"
    first, by_recall, by_rate = drawn[0][1], [], []
    for (name, one), colour in zip(drawn, COLOURS, strict=False):
        line: dict[str, Any] = {
            "name": as_text(name),
            "mode": "lines",
            "line": {"color": colour, "width": 2.6 if one is first else 1.2},
        }
        hover = "%{fullData.name}: %{x:.3f}, %{y:.3f}"
        if one.thresholds is not None:
            line["customdata"], hover = rounded(one.thresholds), hover + "<br>from probability %{customdata:.3~g}"
        line["hovertemplate"] = f"{hover}<extra></extra>"
        by_recall.append(line | {"x": rounded(_RECALLS), "y": rounded(one.precisions)})
        by_rate.append(line | {"x": [*rounded(one.false_rates), 1], "y": [*rounded(_RECALLS), 1]})
    by_recall.append(_guide({"x": [0, 1], "y": [first.share] * 2}))
    if not drawn[1:] and (scores := classes.get(names[0])) and scores["precision"] is not None:
        dot = {"mode": "markers", "marker": {"color": COLOURS[1], "size": 9}, "name": "as it predicts"}
        by_recall.append(dot | {"x": [scores["recall"]], "y": [scores["precision"]]})
    return [
        _chart("precision-recall", by_recall, "recall", "precision", f"area {first.average_precision:.4f}; {which}"),
        _chart(
            "ROC", [*by_rate, _guide(_DIAGONAL)], "false positive rate", "recall", f"area {first.auroc:.4f}; {which}"
        ),
        _reliability(chances),
    ]


def _reliability(chances: Chances) -> Chart:
    log_odds, truth, subject = chances.log_odds, chances.truth, "each label"
    if chances.positive:
        column, subject = chances.names.index(chances.positive), chances.positive
        log_odds, truth = log_odds[:, column], truth[:, column]
    elif not chances.is_set:
        (log_odds, likeliest), subject = log_odds.max(1, keepdim=True), "the likeliest class"
        truth = truth.gather(1, likeliest)
    probabilities = log_odds.flatten().sigmoid().numpy()
    bins = np.maximum(np.ceil(probabilities * _BINS).astype(int) - 1, 0)
    counts, said, seen = (np.bincount(bins, weights) for weights in (None, probabilities, truth.flatten().numpy()))
    counts, said, seen = (totals[counts > 0] for totals in (counts, said, seen))
    dots = {
        "x": rounded(said / counts),
        "y": rounded(seen / counts),
        "customdata": counts.tolist(),
        "mode": "lines+markers",
        "line": {"color": COLOURS[0], "width": 1},
        "marker": {"size": rounded(4 + 12 * np.sqrt(counts / counts.max()))},
        "showlegend": False,
        "hovertemplate": "said %{x:.3f}, and was right in %{y:.3f} of %{customdata:,}<extra></extra>",
    }
    remark = f"of {subject}; a larger dot has more samples"
    return _chart("reliability", [dots, _guide(_DIAGONAL)], "predicted probability", "observed share", remark)


def _mean(classes: list[Ranked]) -> Ranked:
    parts = [(it.average_precision, it.auroc, it.share, it.precisions, it.false_rates) for it in classes]
    means: list[Any] = [np.mean(values, axis=0) for values in zip(*parts, strict=True)]
    return Ranked(*means)


def _guide(ends: Mapping[str, Any]) -> Trace:
    style = {"mode": "lines", "line": {"color": GREY, "width": 1, "dash": "dot"}, "hoverinfo": "skip"}
    return {**ends, **style, "showlegend": False}


def _chart(title: str, traces: list[Trace], x: str, y: str, remark: str) -> Chart:
    legend = {"showlegend": True, "legend": {"orientation": "h", "yref": "container", "y": 0, "yanchor": "bottom"}}
    return Chart(title, traces, {"xaxis": axis(x) | _SHARE, "yaxis": axis(y) | _SHARE} | legend, remark, 300)
