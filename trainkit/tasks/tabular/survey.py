"""The survey of a table."""

import numpy as np

from trainkit.data.columns.label import Labels
from trainkit.data.columns.rows import Row
from trainkit.data.readers.records import as_text
from trainkit.data.readers.shards import where
from trainkit.data.splits.files import FileSplits
from trainkit.data.survey.leaks import gives_away
from trainkit.data.survey.survey import NUM_SHOWN, Item, Split, Survey, digest, picked
from trainkit.errors import cut, shown
from trainkit.tasks.tabular.encoder import TableEncoder


def survey_table(split: Split, files: FileSplits[Row], encoder: TableEncoder, labels: Labels) -> Survey:
    path, rows = files.path(split.name), files.samples(split.name)
    indices, encoded = list(picked(len(rows))), split.dataset.encoded
    numbers, codes, targets = (
        tensor.numpy()[indices] for tensor in (encoded.numbers, encoded.categories, split.dataset.targets)
    )
    items = [
        Item(
            where(path, rows[index].line),
            digest(numbers[place].tobytes() + codes[place].tobytes()),
            rows[index].label if labels.names else float(targets[place]),
            [str(rows[index].label)] if labels.names else (),
        )
        for place, index in enumerate(indices)
    ]
    columns = encoder.by_column(numbers, codes)
    samples = [
        {
            "where": item.where,
            "inputs": cut("  ".join(f"{column.name}={column.shown(values[place])}" for column, values in columns), 400),
            "target": as_text(rows[indices[place]].label),
        }
        for place, item in enumerate(items[:NUM_SHOWN])
    ]
    survey = Survey(len(rows), items, len(items) == len(rows), samples, known_labels=labels.names, unit="row")
    for column, values in columns:
        for found, holds in ((survey.missing, column.is_missing), (survey.unknown, column.is_unknown)):
            if len(places := np.flatnonzero(holds(values))):
                found[column.name] = [items[place].where for place in places]
        if split.name == "train" and gives_away(values, targets):
            split.report.warn(
                "label_leak",
                f"the column {shown(column.name)} gives the label away: it alone predicts most rows of train",
                "If it is an id, or is not known before the label is, list it in data.ignore.",
                str(path),
            )
    for place in np.flatnonzero(np.isnan(numbers).any(1))[:1]:
        survey.suspects["a missing number"] = items[place].where, split.dataset[indices[place]]
    return survey
