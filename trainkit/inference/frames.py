"""Frames into and out of a loaded model."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from trainkit.data.columns.unlabeled import Fields
from trainkit.data.frames import about_frames, parquet_bytes, row_of_frame, to_arrow, with_columns
from trainkit.data.readers.records import as_text
from trainkit.data.readers.tables.header import folded
from trainkit.data.readers.tables.table import format_by_suffix
from trainkit.data.writing.rows import flat_predictions
from trainkit.errors import InputError

_ROWS_AT_ONCE = 4096


class FramePredictions:
    """Gives a frame's rows as records, and then the frame with what was predicted for them."""

    def __init__(self, frame: Any) -> None:
        self._frame, self._table = frame, to_arrow(frame)

    def records(self) -> Iterator[Fields]:
        rows = (row for batch in self._table.to_batches(_ROWS_AT_ONCE) for row in batch.to_pylist())
        for position, row in enumerate(rows):
            fields = Fields(row)
            fields.where, fields.opens_frame = row_of_frame(position), position == 0
            yield fields

    def result(self, rows: Iterable[Mapping[str, Any]], classes: Sequence[str], label: str, kind: str | None) -> Any:
        """`rows` are the records with their predictions. `kind` is the type that the column `label` had in training."""
        import pyarrow

        given, added = set(self._table.column_names), dict[str, list[Any]]()
        for row in rows:
            for name, value in added_to(row, given).items():
                added.setdefault(name, []).append(value)
        columns = {name: pyarrow.array(values) for name, values in (added or {"prediction": []}).items()}
        if classes:
            typed = _typed(classes, kind or _type_in(self._table.schema, label))
            numbers = {name: number for number, name in enumerate(classes)}
            places = pyarrow.array([numbers[name] for name in added.get("prediction", ())], pyarrow.int64())
            columns["prediction"] = typed.take(places)
        return with_columns(self._frame, columns)


def label_type(data: Mapping[str, Any]) -> str | None:
    """Arrow's name for the type of the labels, if the `data` section of a saved config trains on Parquet."""
    train, label = data.get("train"), data.get("label")
    if not (isinstance(train, str) and isinstance(label, str) and format_by_suffix(Path(train)) == "parquet"):
        return None
    import pyarrow.parquet

    with suppress(OSError, ValueError):  # a task of the user's may mean something else by these keys
        return _type_in(pyarrow.parquet.read_schema(train), label)
    return None


@contextmanager
def as_file(frame: Any) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "frame.parquet")).write_bytes(parquet_bytes(frame))
        try:
            yield path
        except InputError as error:
            raise about_frames(error, [path]) from None


def added_to(row: Mapping[str, Any], given: set[str]) -> dict[str, Any]:
    """What predicting put into a row, with a column for each probability."""
    moved = {name for name in given if f"input_{name}" in row and f"input_{name}" not in given}
    kept = (given - moved) | {f"input_{name}" for name in moved}
    added = {name: value for name, value in row.items() if name not in kept}
    return flat_predictions(added)


def _type_in(schema: Any, label: str) -> str | None:
    import pyarrow

    kind = next((field.type for field in schema if folded(field.name) == folded(label)), None)
    return kind and str(kind.value_type if pyarrow.types.is_dictionary(kind) else kind)


def _typed(classes: Sequence[str], kind: str | None) -> Any:
    """The classes as that type, or without one, as the type that they are spelt in. Else they stay text."""
    import pyarrow

    texts = pyarrow.array(classes, pyarrow.string())
    is_known = kind not in (None, "null")
    for name in [kind] if is_known else ["int64", "bool", "double"]:
        with suppress(ValueError, pyarrow.ArrowException):
            typed = texts.cast(pyarrow.type_for_alias(name))
            spelt = list(map(as_text, typed.to_pylist()))
            if len(set(spelt)) == len(classes) and (is_known or spelt == [text.lower() for text in classes]):
                return typed
    return texts
