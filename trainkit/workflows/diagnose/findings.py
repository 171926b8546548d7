"""What the measurements mean, in plain words."""

from collections.abc import Container, Iterator, Sequence
from typing import Any

from trainkit.errors import listed

TOO_FAST = 2  # on a parabola, twice the best rate gains nothing, and more does harm
STARVED = 200
LEEWAY = 50  # for embeddings and norms, along which one batch bends little even at a rate that trains them well
NEGLIGIBLE = 1e-3  # of the largest drop of the loss: such a layer that gains less has no use for a higher rate


def findings(layers: Sequence[dict[str, Any]], rates_compare: bool, flat: Container[str]) -> Iterator[dict[str, Any]]:
    """`rates_compare` says whether the measured rates are in the units of the configured ones.

    `flat` has the names of the embeddings and norms.
    """
    measured = [layer for layer in layers if layer["gradient_norm"] is not None]
    dead = [layer for layer in measured if not layer["spread"]["gradient_norm"][1] and layer["rate"] is None]
    yield from _finding("dead", dead, "no gradient arrives; look for a detach, an unused module or dead ReLUs after it")

    wanted = {layer["name"]: layer["gauss_newton"] or layer["rate"] for layer in measured}
    rated = [layer for layer in measured if wanted[layer["name"]] and (layer["lr"] or not rates_compare)]
    room = {layer["name"]: wanted[layer["name"]] / (layer["lr"] if rates_compare else 1) for layer in rated}
    if rates_compare and (fast := [layer for layer in rated if room[layer["name"]] < 1 / TOO_FAST / 2]):
        times = 1 / min(room.values())
        advice = "lower the rate, warm it up, or let --output set one for each layer"
        text = f"the configured rate is up to {times:,.0f} times the measured one; {advice}"
        yield from _finding("too_fast", fast, text)
    floor = max(min(room.values(), default=1), 1) if rates_compare else min(room.values(), default=1)
    limits = {name: STARVED * floor * (LEEWAY if name in flat else 1) for name in room}
    least_drop = NEGLIGIBLE * max((layer["loss_drop"] or 0 for layer in rated), default=0)
    gaining = [layer for layer in rated if layer["name"] not in flat or (layer["loss_drop"] or 0) >= least_drop]
    if starved := [layer for layer in gaining if room[layer["name"]] > limits[layer["name"]]]:
        than = "the configured rate" if rates_compare else "the rate that suits the most sensitive layer"
        text = f"over {STARVED} times {than} would suit; --output sets a rate for each layer"
        yield from _finding("starved", starved, text)

    unbent = [layer for layer in measured if layer["gauss_newton"] is None and layer not in dead]
    why = "the loss has no curvature along their effect on the model's output"
    yield from _finding("no_gauss_newton", unbent, f"no Gauss-Newton rate, since {why}; the line search stands in")
    unreached = [layer for layer in layers if layer not in measured]
    yield from _finding("not_measured", unreached, "time ran out first; raise --timeout, or join layers with --depth")


def _finding(code: str, layers: list[dict[str, Any]], text: str) -> Iterator[dict[str, Any]]:
    if names := [layer["name"] for layer in layers]:
        yield {"code": code, "layers": names, "message": f"{listed(names)}: {text}"}
