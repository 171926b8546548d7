"""`trainkit diagnose`."""

import json
import math
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from trainkit.cli.common.shell import Config, Debug, Json, Overrides, command
from trainkit.cli.common.tables import print_table
from trainkit.errors import counted

_BAR_WIDTH = 24
_STOPS = {
    "timeout": "the time ran out",
    "signal": "a signal came",
    "target_loss": "the target loss was reached",
    "not_finite": "the loss was no longer finite",
}


def diagnose(
    config: Config,
    overrides: Overrides = None,
    output: Annotated[Path | None, typer.Option(metavar="CONFIG", help="Write a config with advised rates.")] = None,
    direction: Annotated[
        str, typer.Option(metavar="NAME", help="optimizer: its step at rate 1. gradient: minus the gradient.")
    ] = "optimizer",
    strict: Annotated[bool, typer.Option("--strict", help="Measure every layer from the same point.")] = False,
    iterations: Annotated[
        int | None, typer.Option(metavar="N", help="Measurements of each layer; default: 5, or 1 with --output.")
    ] = None,
    iterations_per_sample: Annotated[int, typer.Option(metavar="N", help="How many of these on one batch.")] = 1,
    timeout: Annotated[str, typer.Option(metavar="TIME", help="Seconds, or a time with its unit.")] = "5 minutes",
    target_loss: Annotated[
        float | None, typer.Option(metavar="LOSS", help="Stop once a batch's loss is this low.")
    ] = None,
    depth: Annotated[
        int | None, typer.Option(metavar="N", help="Join layers whose paths start alike for this many names.")
    ] = None,
    layer: Annotated[list[str] | None, typer.Option(metavar="GLOB", help="Make one layer of these parameters.")] = None,
    as_json: Json = False,
    debug: Debug = False,
) -> None:
    """Measure what learning rate each layer wants.

    \b
    Examples:
      trainkit diagnose reviews.yaml
      trainkit diagnose reviews.yaml --output advised.yaml
    """
    with command(debug, keep_stdout_clean=as_json):
        from trainkit.workflows.diagnose import diagnose as run

        result = run(
            config,
            overrides or [],
            output=output,
            direction=direction,
            strict=strict,
            iterations=iterations,
            iterations_per_sample=iterations_per_sample,
            timeout=timeout,
            target_loss=target_loss,
            depth=depth,
            layers=layer,
            on_progress=_show_progress,
        )
        _show_progress("")
        if not as_json:
            _render(result, output)
    if as_json:
        print(json.dumps(result))
    if output and not result["advice"]:
        print(f"error: there is no advice to write to {output}; the note above says why", file=sys.stderr)
        raise typer.Exit(1)


def _show_progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\x1b[K{text}", end="", file=sys.stderr, flush=True)
    elif text:
        print(text, file=sys.stderr, flush=True)


def _render(result: dict[str, Any], output: Path | None) -> None:
    layers, shows_lr = result["layers"], result["direction"] == "optimizer"
    rates = [rate for layer in layers for rate in (layer["rate"], shows_lr and layer["lr"]) if rate] or [1.0]
    low, high = math.floor(math.log10(min(rates)) - 0.2), math.ceil(math.log10(max(rates)))
    rows = [("LAYER", "|g|", "|h|", "COS", "ESTIMATE", "G-NEWTON", "RATE", "QUARTILES", "DROP", f"1e{low} to 1e{high}")]
    for layer in layers:
        cosine = "" if layer["cosine"] is None else f"{layer['cosine']:.2f}"
        sizes = (_number(layer["gradient_norm"]), _number(layer["h_norm"]), cosine)
        estimate = _number(layer["estimate"]) or _reason(layer, "negative", "flat", "uphill")
        estimates = (estimate, _number(layer["gauss_newton"]))
        rate = _number(layer["rate"]) or _reason(layer, "zero_derivative", "no_descent")
        spread = "..".join(map(_number, layer["spread"].get("rate", ())))
        bar = _bar(layer["rate"], layer["lr"] if shows_lr else None, low, high)
        rows.append((layer["name"], *sizes, *estimates, rate, spread, _number(layer["loss_drop"]), bar))
    print_table(rows)
    early = f", until {_STOPS[result['stopped']]}" if result["stopped"] in _STOPS else ""
    print(f"\nMedians of {counted(result['iterations'], 'iteration')}{early}. A bar is RATE on a log scale", end="")
    print(", and | the configured rate." if shows_lr else ", along the gradient and so not in the optimizer's units.")
    overall = _number(result["estimate"]) or _reason(result, "negative", "flat", "uphill") or "none"
    print(f"Estimate for all layers together: {overall}")
    for finding in result["findings"]:
        print(f"{finding['code'].replace('_', ' ')}: {finding['message']}")
    if not result["findings"]:
        print("No layer is dead, far too fast or starved.")
    if advice := result["advice"]:
        rates = sorted(advice["rates"].values())
        verdict = f"a single rate of {rates[0]:g} won" if advice["winner"] == "single" else "a rate for each layer won"
        print(f"\nIn {counted(len(advice['trials']), 'short trial')}, {verdict}. To train with it:")
        print(f"  {shlex.join(['trainkit', 'train', str(output)])}")
    elif not output:
        print("These are the best steps on one batch, and too large to train with. --output CONFIG gives advice.")


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.2g}"


def _reason(readings: dict[str, Any], *flags: str) -> str:
    """The commonest reason why there is no number."""
    seen = [flag for flag in flags if flag in readings["flags"]]
    return max(seen, key=readings["flags"].get, default="").replace("_", " ")


def _bar(rate: float | None, configured: float | None, low: int, high: int) -> str:
    def place(value: float) -> int:
        return round((math.log10(value) - low) / (high - low) * (_BAR_WIDTH - 1))

    cells = list(("#" * (place(rate) + 1) if rate else "").ljust(_BAR_WIDTH))
    if configured:
        cells[place(configured)] = "|"
    return "".join(cells)
