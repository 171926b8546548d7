"""The survey of a table."""

import numpy as np

from trainkit.data.columns.stored.table import Table
from trainkit.data.labels.rows import ONLY
from trainkit.data.splits.by_column import ColumnSplits
from trainkit.data.survey.leaks import gives_away
from trainkit.data.survey.survey import NUM_SHOWN, Item, Split, Survey, digest, picked
from trainkit.errors import cut, shown
from trainkit.notes import silenced
from trainkit.tasks.tabular.encoder import TableEncoder
from trainkit.tasks.tabular.label import TableLabels


def survey_table(split: Split, files: ColumnSplits[Table], encoder: TableEncoder, label: TableLabels) -> Survey:
    with silenced():  # the cache may have spared the reading, and has given its notes
        path, rows = files.path(split.name), files.samples(split.name)
    indices, data = list(picked(len(rows))), split.dataset
    numbers, codes = data.inputs["numbers"][indices], data.inputs["categories"][indices]
    cells = label.cells(rows[np.array(indices)], with_numbers=True)
    written = [label.shown(cells, place) for place in range(len(cells))]
    targets = {key: part.at(indices) for key, part in data.rows.parts.items() if key in (ONLY, *label.options.columns)}
    items = [
        Item(
            rows.where(index),
            digest(b"".join(array[index].tobytes() for array in data.inputs.values())),
            float(targets[ONLY][place]) if label.numbers else written[place],
            label.labels_in(cells, place),
        )
        for place, index in enumerate(indices)
    ]
    columns = encoder.by_column(numbers, codes)
    embedded = {name: rows[np.array(indices)].texts(name).tolist() for name in encoder.embedded_names}

    def inputs_at(place: int) -> str:
        plain = [f"{column.name}={column.shown(values[place])}" for column, values in columns]
        return cut("  ".join([*(f"{name}={cut(it[place], 60)!r}" for name, it in embedded.items()), *plain]), 400)

    samples = [
        {"where": item.where, "inputs": inputs_at(place), "target": written[place]}
        for place, item in enumerate(items[:NUM_SHOWN])
    ]
    survey = Survey(len(rows), items, len(items) == len(rows), samples, known_labels=label.names, unit="row")
    for name, texts in embedded.items():
        if empty := [item.where for item, text in zip(items, texts, strict=True) if not text]:
            survey.missing[name] = empty
    for column, values in columns:
        for found, holds in ((survey.missing, column.is_missing), (survey.unknown, column.is_unknown)):
            if len(places := np.flatnonzero(holds(values))):
                found[column.name] = [items[place].where for place in places]
        if split.name == "train" and any(gives_away(values, one) for one in targets.values() if one.ndim == 1):
            split.report.warn(
                "label_leak",
                f"the column {shown(column.name)} gives the label away: it alone predicts most rows of train",
                "If it is an id, or is not known before the label is, list it in data.ignore.",
                str(path),
            )
    for place in np.flatnonzero(np.isnan(numbers).any(1))[:1]:
        survey.suspects["a missing number"] = items[place].where, split.dataset[indices[place]]
    return survey
