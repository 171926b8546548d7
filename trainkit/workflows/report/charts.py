"""Charts, as the traces and layouts that plotly.js takes. `charts.js` adds the style that they share."""

import html
import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trainkit.workflows.report.curves import LAYER_STATS, Curve, rounded
from trainkit.workflows.report.diagnosis import DIAGNOSIS, Diagnosis

Trace = dict[str, Any]

COLOURS = ("#2f6fde", "#e8710a", "#1a9a6c", "#c93f7e", "#8558d6", "#0f9bb5", "#b8900a", "#d64541", "#6b8e23", "#8c6d62")
GREY = "#8a93a0"
_STEP_AXIS = {"title": {"text": "step"}, "rangemode": "tozero"}

_MOST_LAYERS, _MOST_DOTS, _FEW_POINTS = 60, 1000, 30


@dataclass
class Chart:
    title: str
    traces: list[Trace]
    layout: dict[str, Any] = field(default_factory=dict)
    remark: str = ""
    height: int = 230
    curves: list[dict[str, Any]] = field(default_factory=list)  # of runs; `charts.js` makes their traces


def as_text(label: object) -> str:
    """plotly reads tags and entities in every label. Nor may one go into a `hovertemplate`, which it expands."""
    text = str(label)
    return html.escape(text if len(text) <= 80 else f"…{text[-79:]}", quote=False)


def setting_text(value: Any) -> str:
    """A long one is mostly a path, whose end says more."""
    text = "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return f"{value:.6g}" if isinstance(value, float) else text if len(text) <= 48 else f"…{text[-47:]}"


def _line(curve: Curve, name: str, colour: str) -> Trace:
    return {
        "x": curve.steps,
        "y": curve.values,
        "name": as_text(name),
        "mode": "lines+markers" if len(curve.steps) <= _FEW_POINTS else "lines",
        "line": {"color": colour, "width": 1.8},
        "marker": {"size": 4},
        "hovertemplate": "%{fullData.name}<br>step %{x:,}: <b>%{y:.5~g}</b><extra></extra>",
    }


def layer_charts(curves: dict[str, Curve]) -> list[Chart]:
    charts = []
    for prefix, title in LAYER_STATS.items():
        layers = [(key.partition("/")[2], curve) for key, curve in curves.items() if key.startswith(f"{prefix}/")]
        drawn = layers[:: -(-len(layers) // _MOST_LAYERS) or 1]
        traces = [
            _line(curve, name, f"hsl({round(250 - 230 * place / max(len(drawn) - 1, 1))}, 65%, 48%)")
            for place, (name, curve) in enumerate(drawn)
        ]
        layout = {"xaxis": _STEP_AXIS, "yaxis": {"type": "log"}, "showlegend": len(drawn) <= 12}
        share = f"{len(drawn)} of {len(layers):,} layers, and TensorBoard has all; " if len(drawn) < len(layers) else ""
        charts += [Chart(title, traces, layout, f"{share}first layer blue, last orange", 260)] if layers else []
    return charts


def residual_charts(true: NDArray[np.float64], predicted: NDArray[np.float64], colour: str) -> list[Chart]:
    residuals = predicted - true
    drawn = np.linspace(0, len(true) - 1, min(len(true), _MOST_DOTS)).astype(int)
    remark = f"{len(drawn):,} of {len(true):,} samples; `predict` lists all" if len(drawn) < len(true) else ""
    dots = {"mode": "markers", "marker": {"color": colour, "size": 4, "opacity": 0.45}, "hoverinfo": "x+y"}
    ends = rounded(np.array([true.min(), true.max()]))
    exact = {"x": ends, "y": ends, "mode": "lines", "line": {"color": GREY, "width": 1}, "hoverinfo": "skip"}
    counts, edges = np.histogram(residuals, bins=min(60, 5 + len(true) // 10))
    bars = {"type": "bar", "x": rounded((edges[1:] + edges[:-1]) / 2), "y": counts.tolist(), "hoverinfo": "x+y"}
    return [
        Chart(
            "predicted against true",
            [dots | {"x": rounded(true[drawn]), "y": rounded(predicted[drawn])}, exact],
            {"xaxis": axis("true"), "yaxis": axis("predicted")},
            remark,
        ),
        Chart(
            "residuals",
            [dots | {"x": rounded(predicted[drawn]), "y": rounded(residuals[drawn])}],
            {"xaxis": axis("predicted"), "yaxis": axis("predicted − true") | {"zeroline": True}},
            remark,
        ),
        Chart(
            "distribution of residuals",
            [bars | {"marker": {"color": colour}}],
            {"xaxis": axis("predicted − true"), "yaxis": axis("samples"), "bargap": 0.08},
        ),
    ]


def diagnosis_chart(diagnosis: Diagnosis) -> Chart:
    layers = diagnosis.layers[:_MOST_LAYERS]
    kinds = {"rate": ("line search", "circle"), "gauss_newton": ("Gauss-Newton", "diamond")}
    kinds |= {"lr": ("configured", "x-thin-open")} if diagnosis.direction == "optimizer" else {}
    traces = [
        {
            "x": [dict(layer)[key] for layer in layers],
            "y": list(range(len(layers))),
            "name": name,
            "mode": "markers",
            "marker": {"color": colour, "symbol": symbol, "size": 9},
            "hovertemplate": "%{x:.2g}",
        }
        for (key, (name, symbol)), colour in zip(kinds.items(), COLOURS, strict=False)
    ]
    names = named_ticks([layer.name for layer in layers]) | {"range": [len(layers) - 0.5, -0.5]}
    layout = {"xaxis": {"type": "log"}, "yaxis": names, "showlegend": True}
    share = f"the first {len(layers)} of the {len(diagnosis.layers):,} layers in {DIAGNOSIS}; "
    remark = f"{share if diagnosis.layers[_MOST_LAYERS:] else ''}on one batch, so too large to train with"
    return Chart("the rate that each layer wants", traces, layout, remark, 70 + 22 * len(layers))


def axis(title: str) -> dict[str, Any]:
    return {"title": {"text": as_text(title)}}


def named_ticks(names: Sequence[str]) -> dict[str, Any]:
    return {"tickvals": list(range(len(names))), "ticktext": [as_text(name) for name in names]}
