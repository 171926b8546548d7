"""`trainkit check`."""

import json
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import typer

from trainkit.cli.common.shell import Config, Debug, Json, Overrides, command
from trainkit.cli.common.tables import print_table
from trainkit.errors import counted, listed

_MOST_LAYERS = 40
_VERDICTS = {True: "yes", False: "NO", None: "not checked"}


def check(config: Config, overrides: Overrides = None, as_json: Json = False, debug: Debug = False) -> None:
    """Look for faults in the data and the model, without training.

    \b
    Example:
      trainkit check reviews.yaml
    """
    with command(debug, keep_stdout_clean=as_json):
        from trainkit.workflows.check import check as run

        result = run(config, overrides or [], debug=debug)
    if as_json:
        print(json.dumps(result))
    else:
        for section, show in (("data", _print_data), ("model", _print_model), ("cost", _print_cost)):
            if result[section]:
                show(result[section])
                print()
        _print_findings(result)
    raise typer.Exit(0 if result["ok"] else 2)


def _print_data(data: dict[str, Any]) -> None:
    print("Data")
    rows = [(name, *row) for name, figures in data["splits"].items() for row in _split_rows(figures)]
    print_table([("", name * (what == "samples"), what, value) for name, what, value in rows])
    print("\nSamples of train, as the model sees them")
    for sample in data["samples"]:
        _say(sample["where"], 2)
        _say(f"inputs  {sample['inputs']}", 4)
        if sample["target"] is not None:
            _say(f"target  {sample['target']}", 4)


def _split_rows(figures: dict[str, Any]) -> Iterator[tuple[str, str]]:
    from trainkit.data.survey.findings import percent

    size = "a stream of unknown length" if figures["samples"] is None else f"{figures['samples']:,}"
    size += f" windows, {figures['characters']:,} characters" if "characters" in figures else ""
    part = figures["looked_at"]
    yield "samples", size + ("" if part is None else f"; its figures are from a sample of {part:,}")
    if labels := figures.get("labels"):
        total = sum(labels.values())
        yield "labels", listed((f"{label} {percent(count / total)}" for label, count in labels.items()), 6)
    for key in ("lengths", "target_lengths"):
        if lengths := figures.get(key):
            yield key.replace("_", " "), "{min} to {max}, median {median}, 95% up to {p95}".format(**lengths)
    if "unknown_tokens" in figures:
        yield "unknown tokens", percent(figures["unknown_tokens"])
    for key, title in (("missing", "missing values"), ("unknown_categories", "unknown categories")):
        if key in figures:
            yield title, listed((f"{count:,} in {column}" for column, count in figures[key].items()), 5)


def _print_model(model: dict[str, Any]) -> None:
    print(f"Model: {counted(model['parameters'], 'parameter')}, {model['trainable']:,} trainable")
    layers = [layer for layer in model["layers"] if layer["parameters"]]
    rows = [("", layer["name"], f"{layer['parameters']:,}", _owners(layer)) for layer in layers]
    if len(rows) > _MOST_LAYERS + 1:  # the middle, since the head is among the last
        rows[_MOST_LAYERS - 4 : -4] = [("", f"... {len(rows) - _MOST_LAYERS:,} more, which --json gives", "", "")]
    print_table([("", "LAYER", "PARAMETERS", "OPTIMIZER"), *rows])
    if "first_loss" not in model:
        return
    chance = "" if model["chance_loss"] is None else f", where chance is {model['chance_loss']:.4g}"
    course = ""
    if fit := model.get("overfit"):
        course = ": the loss of {samples} samples went from {first_loss:.4g} to {lowest_loss:.4g}".format(**fit)
        course += f" in {counted(fit['steps'], 'step')}{' of Adam at a usual rate' * (fit['optimizer'] == 'adam')}"
    print()
    print_table(
        [
            ("", "first loss", f"{model['first_loss']:.4g}{chance}"),
            ("", "overfits one batch", _VERDICTS[fit and fit["fits"]] + course),
            ("", "samples are independent", _VERDICTS[model.get("independent")]),
            ("", "survives a checkpoint", _VERDICTS[model.get("round_trip")]),
        ]
    )


def _owners(layer: dict[str, Any]) -> str:
    owners: list[str] = [
        ("" if one["name"].isdigit() else f"{one['name']}: ")
        + one["type"]
        + ("" if one["lr"] is None else f", lr {one['lr']:g}")
        for one in layer["optimizers"]
    ]
    if not owners:
        return "none" if layer["trainable"] else "frozen"
    return "; ".join(owners) + ("; partly frozen" if layer["trainable"] < layer["parameters"] else "")


def _print_cost(cost: dict[str, Any]) -> None:
    print(f"Expected on {cost['device']}, from {counted(cost['timed_steps'], 'step')}")
    whole = f"about {_time(cost['seconds'])} for {counted(cost['steps'], 'step')}; " if cost["steps"] else ""
    on_device = f", and {_size(cost['device_memory_bytes'])} on the device" if cost["device_memory_bytes"] else ""
    rows = [("", "time", f"{whole}{_time(cost['seconds_per_step'])} a step")]
    if cost["memory_bytes"]:  # Windows does not tell
        rows.append(("", "memory", f"about {_size(cost['memory_bytes'])}{on_device}"))
    elif on_device:
        rows.append(("", "memory", on_device.removeprefix(", and ")))
    print_table(rows + ([("", "a checkpoint", _size(cost["checkpoint_bytes"]))] if "checkpoint_bytes" in cost else []))


def _print_findings(result: dict[str, Any]) -> None:
    if result["not_checked"]:
        print("Not checked")
        for item in result["not_checked"]:
            _say(f"{item['what']}: {item['reason']}", 2)
        print()
    alike = defaultdict(list)
    for finding in result["findings"]:
        alike[finding["level"], finding["code"], finding["fix"]].append(finding)
    for (level, code, fix), findings in alike.items():
        print(f"{level} [{code}]")
        for finding in findings:
            _say(": ".join(filter(None, (finding["where"], finding["message"]))), 2)
        _say(f"{fix}\n", 2)
    levels = [finding["level"] for finding in result["findings"]]
    print(f"{counted(levels.count('error'), 'error')}, {counted(levels.count('warning'), 'warning')}")


def _say(text: str, indent: int) -> None:
    """It may quote a data file, so control characters are shown and not sent to the terminal."""
    safe = "".join(one if one.isprintable() or one == "\n" else repr(one)[1:-1] for one in text)
    print(textwrap.indent(safe, " " * indent))


def _time(seconds: float) -> str:
    units = (("h", 3600), ("min", 60), ("s", 1))
    unit, size = next((pair for pair in units if seconds >= pair[1]), ("ms", 1e-3))
    return f"{seconds / size:.{1 if seconds < 10 * size else 0}f} {unit}"


def _size(count: int) -> str:
    if count >= 1e9:
        return f"{count / 1e9:.1f} GB"
    return f"{count / 1e6:.0f} MB" if count >= 1e7 else f"{count / 1e6:.2g} MB"
