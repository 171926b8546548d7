"""The survey of a table, and the checks of any task's columns."""

import numpy as np

from trainkit.data.readers.records import as_text
from trainkit.data.survey.findings import Findings, percent
from trainkit.data.survey.leaks import gives_away
from trainkit.data.survey.survey import NUM_SHOWN, Item, Split, Survey, digest, picked
from trainkit.errors import cut, listed, shown
from trainkit.tasks.tabular.task import Tabular

_MOST_MISSING, _MOST_MORE_UNKNOWN = 0.1, 0.2


def survey_table(task: Tabular, split: Split) -> Survey:
    path, rows, encoder = task.files.path(split.name), task.files.samples(split.name), task.encoder
    indices, encoded = list(picked(len(rows))), split.dataset.encoded
    numbers, codes, targets = (
        tensor.numpy()[indices] for tensor in (encoded.numbers, encoded.categories, split.dataset.targets)
    )
    # A date takes several columns, of which the first counts days.
    dates = numbers[:, len(encoder.numbers) :]
    starts = dates[:, :: dates.shape[1] // len(encoder.dates)] if encoder.dates else dates
    columns = dict(zip(encoder.names, [*numbers.T[: len(encoder.numbers)], *starts.T, *codes.T], strict=True))
    items = [
        Item(
            f"{path}:{rows[index].line}",
            digest(numbers[place].tobytes() + codes[place].tobytes()),
            float(targets[place]) if task.target else rows[index].label,
            () if task.target else [str(rows[index].label)],
        )
        for place, index in enumerate(indices)
    ]
    names = {name: ["<unknown>", *(one or "<missing>" for one in known)] for name, known in encoder.categories.items()}
    samples = [
        {
            "where": item.where,
            "inputs": cut(
                "  ".join(
                    f"{name}={names[name][values[place]] if name in names else format(values[place], '.3g')}"
                    for name, values in columns.items()
                ),
                400,
            ),
            "target": as_text(rows[indices[place]].label),
        }
        for place, item in enumerate(items[:NUM_SHOWN])
    ]
    survey = Survey(len(rows), items, len(items) == len(rows), samples, known_labels=task.labels.names, unit="row")
    for name, values in columns.items():
        is_missing = values == encoder.categories[name].get("", -1) if name in names else np.isnan(values)
        if len(places := np.flatnonzero(is_missing)):
            survey.missing[name] = [items[place].where for place in places]
            if name not in names:
                survey.suspects.setdefault(
                    "a missing number", (items[places[0]].where, split.dataset[indices[places[0]]])
                )
        if name in names and len(places := np.flatnonzero(values == 0)):
            survey.unknown[name] = [items[place].where for place in places]
        if split.name == "train" and gives_away(values, targets):
            split.report.warn(
                "label_leak",
                f"the column {shown(name)} gives the label away: it alone predicts nearly every row of train",
                "If it is an id, or is not known before the label is, list it in data.ignore.",
                str(path),
            )
    return survey


def check_columns(name: str, survey: Survey, train: Survey, report: Findings) -> None:
    """A few gaps and a few rare categories are usual, and are only counted."""
    missing = {column: len(places) / len(survey.items) for column, places in survey.missing.items()}
    if often := {column: share for column, share in missing.items() if share >= _MOST_MISSING}:
        fix = "Check that the file is read as meant; then fill them in, or leave out the rows or the column."
        report.warn(
            "missing_values", f"{name} has missing values in {_shares(often)}", fix, _first(survey.missing, often)
        )
    unknown = {column: len(places) / len(survey.items) for column, places in survey.unknown.items()}
    usual = {column: len(train.unknown.get(column, ())) / len(train.items) for column in unknown}
    if new := {column: share for column, share in unknown.items() if share > usual[column] + _MOST_MORE_UNKNOWN}:
        report.warn(
            "unknown_categories",
            f"{name} has categories that are rare or absent in train, in {_shares(new)}",
            "Spell them as train does, or list the column in data.ignore.",
            _first(survey.unknown, new),
        )


def _shares(shares: dict[str, float]) -> str:
    return listed(f"{shown(column)} ({percent(share)})" for column, share in shares.items())


def _first(places: dict[str, list[str]], shares: dict[str, float]) -> str:
    return places[next(iter(shares))][0]
