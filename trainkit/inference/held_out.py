"""What the run of a fold predicts for the rows that it held out."""

from collections.abc import Iterator
from typing import Any

from trainkit.data.task import HasHead, PredictsSplits, head_of
from trainkit.errors import InputError
from trainkit.files.folds import HELD_OUT
from trainkit.heads import ClassHead, ColumnsHead, TagHead
from trainkit.inference.trained import Trained, parts_of_trained
from trainkit.registry import is_built_in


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


def positive_classes(trained: Trained) -> str | dict[str, str] | None:
    """As `data.positive` names them. None without a label of two classes."""
    task = parts_of_trained(trained).task
    head = head_of(task) if is_built_in(task) else None  # another may lack that option
    if isinstance(head, ColumnsHead):
        return {column: name for column, own in head.heads.items() if (name := _positive_of(own))} or None
    return _positive_of(head)


def _positive_of(head: object) -> str | None:
    return head.names[head.positive] if isinstance(head, ClassHead) and head.names and head.size == 2 else None
