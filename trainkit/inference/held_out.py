"""What the run of a fold predicts for the rows that it held out."""

from collections.abc import Iterator
from typing import Any

from trainkit.data.task import HasHead, PredictsSplits
from trainkit.errors import InputError
from trainkit.files.folds import HELD_OUT
from trainkit.heads import TagHead
from trainkit.inference.trained import Trained, parts_of_trained


def held_out_rows(trained: Trained) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each row after its place in the training data. It has probabilities where there is one set of them a row."""
    task = parts_of_trained(trained).task
    has_probabilities = not (isinstance(task, HasHead) and isinstance(task.head, TagHead | None))
    try:
        next(trained.predict_file(split=HELD_OUT, probabilities=has_probabilities))
    except InputError:
        has_probabilities = False
    rows = trained.predict_file(split=HELD_OUT, probabilities=has_probabilities)
    if isinstance(task, PredictsSplits):
        return zip(sorted(task.places(HELD_OUT)[1] or ()), rows, strict=True)
    return ((row["index"], row) for row in rows)
