"""Frames: the tables of pandas, Polars and Arrow. They are read as Arrow tables, and no library is imported to tell."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from trainkit.data.readers.records import as_text
from trainkit.errors import InputError, listed

_KINDS = {("pandas", "DataFrame"), ("polars", "DataFrame"), ("pyarrow", "Table")}


def library_of(value: object) -> str | None:
    """`pandas`, `polars` or `pyarrow` for a frame, and None for anything else."""
    classes = ((kind.__module__.partition(".")[0], kind.__name__) for kind in type(value).__mro__)
    return next((library for library, name in classes if (library, name) in _KINDS), None)


def to_arrow(frame: Any) -> Any:
    """The columns, with categories as their values. The index of pandas is no column."""
    import pyarrow

    if library_of(frame) == "pandas":
        names, columns = list(map(str, frame.columns)), [_from_pandas(column) for _, column in frame.items()]
    else:
        table = frame.to_arrow() if library_of(frame) == "polars" else frame
        names, columns = table.column_names, table.columns
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"the frame has several columns called {listed(map(repr, twice))}; rename or drop them")
    plain = [c.cast(c.type.value_type) if pyarrow.types.is_dictionary(c.type) else c for c in columns]
    return pyarrow.table(plain, names=names).combine_chunks()


def parquet_bytes(frame: Any) -> bytes:
    """The same bytes for the same frame."""
    import pyarrow
    import pyarrow.parquet

    table, sink = to_arrow(frame), pyarrow.BufferOutputStream()
    try:
        pyarrow.parquet.write_table(table, sink)
    except pyarrow.ArrowException as error:
        raise InputError(f"the frame cannot be saved as Parquet ({error}); drop that column, or make it text") from None
    return bytes(sink.getvalue())


def row_of_frame(position: int) -> str:
    return f"the frame's row {position}"


def about_frames(error: InputError, files: Iterable[Path]) -> InputError:
    """The same mistake, in terms of the frames that these files were saved from."""
    message = error.message
    for file in map(str, files):
        message = re.sub(rf"{re.escape(file)}:(\d+)", lambda found: row_of_frame(int(found[1]) - 1), message)
        message = message.replace(file, "the frame")
    return InputError(message, error.key)


def with_columns(frame: Any, columns: Mapping[str, Any]) -> Any:
    """A new frame of the same kind, with these Arrow arrays added. A column in their way becomes `input_NAME`."""
    library = library_of(frame)
    names = list(frame.column_names if library == "pyarrow" else frame.columns)
    renamed = {name: f"input_{name}" for name in columns if name in names}
    if taken := [name for name in renamed.values() if name in names]:
        raise InputError(f"the frame already holds two sets of predictions; drop or rename {listed(taken)}")
    if library == "pandas":
        added = {
            name: column.to_pylist() if column.type.num_fields else column.to_pandas().array
            for name, column in columns.items()
        }
        return frame.rename(columns=renamed).assign(**added)
    if library == "polars":
        import polars

        return frame.rename(renamed).with_columns(polars.Series(name, column) for name, column in columns.items())
    frame = frame.rename_columns(renamed)
    for name, column in columns.items():
        frame = frame.append_column(name, column)
    return frame


def _from_pandas(column: Any) -> Any:
    """Cells of mixed types, and those that only pandas knows, such as intervals, become the text of a CSV."""
    import pyarrow

    try:
        array = pyarrow.array(column, from_pandas=True)
        kind = array.type.value_type if pyarrow.types.is_dictionary(array.type) else array.type
        if not isinstance(kind, pyarrow.ExtensionType):
            return array
    except (pyarrow.ArrowException, OverflowError):
        pass
    cells = zip(column, column.isna(), strict=True)
    return pyarrow.array([None if is_missing else _text(cell) for cell, is_missing in cells], pyarrow.string())


def _text(cell: Any) -> str:
    return as_text(cell) if isinstance(cell, int | float) else str(cell)
