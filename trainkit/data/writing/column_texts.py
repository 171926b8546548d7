"""Rows held by column as lines of JSON or of a CSV, made by Arrow. They are the bytes that a row at a time gives."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trainkit.data.readers.tables.arrow.batch import python_values
from trainkit.data.readers.tables.arrow.buffers import from_numpy, from_texts, to_numpy
from trainkit.files.writing import to_json

_NUMBER = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"
_MAY_HOLD_FORMULA = r"^[\t\r]|(^|[;,\t])[^!-~]*[=+\-@＝＋－＠]"
_FORMULA_BYTES = b"=+-@\t\r\xef"  # the last opens the wide forms


def is_text(column: Any) -> bool:
    return isinstance(column, pa.StringArray) and not column.null_count


def json_lines(columns: Mapping[str, Any]) -> bytes:
    """Each column is an array or a list."""
    return _bytes(_joined([*_object(columns), "\n"]))


def delimited_lines(columns: list[Any], delimiter: str, line_of: Callable[[int], str]) -> bytes:
    """Of arrays of texts, and lists. `line_of` gives a row that a spreadsheet could take for a formula."""
    texts = [column if is_text(column) else _spelt(column) for column in columns]
    cells = (_quoted(column, delimiter) for column in texts)
    lines = _joined([pc.binary_join_element_wise(*cells, _scalar(delimiter)), "\r\n"])
    is_odd = np.zeros(len(lines), bool)
    for column in texts:
        if _holds_any(column, _FORMULA_BYTES):
            rows = np.flatnonzero(~_matches(column, _NUMBER))
            is_odd[rows[_matches(column.take(from_numpy(rows)), _MAY_HOLD_FORMULA)]] = True
    if is_odd.any():
        odd = from_texts(list(map(line_of, np.flatnonzero(is_odd).tolist())))
        lines = pc.replace_with_mask(lines, from_numpy(is_odd), odd)
    return _bytes(lines)


def _object(columns: Mapping[str, Any]) -> list[Any]:
    parts: list[Any] = []
    for name, column in columns.items():
        parts += [(", " if parts else "{") + to_json(name) + ": ", *_json(column)]
    return [*parts, "}"]


def _json(column: Any) -> list[Any]:
    """Arrays and constant texts, which give each cell's JSON when they are joined."""
    if not isinstance(column, list) and not is_text(column):
        column = python_values(column)
    kinds = set(map(type, column)) if isinstance(column, list) else set()
    if kinds == {dict} and (keys := list(column[0])) and all(list(cell) == keys for cell in column):
        return _object({key: [cell[key] for cell in column] for key in keys})
    if kinds and kinds <= {float, int, type(None)}:
        return [from_texts(["null" if cell is None or not math.isfinite(cell) else repr(cell) for cell in column])]
    if not kinds or (kinds == {str} and all(map(str.isprintable, set(column)))):
        texts = from_texts(column) if kinds else column
        if not _holds_any(texts, bytes(range(32))):
            for special in ("\\", '"'):
                if _holds_any(texts, special.encode()):
                    texts = pc.replace_substring(texts, special, f"\\{special}")
            return ['"', texts, '"']
        column = python_values(texts)
    return [from_texts(list(map(to_json, column)))]


def _spelt(cells: list[Any]) -> pa.Array:
    return from_texts(["" if cell is None else str(cell) for cell in cells])


def _quoted(texts: pa.Array, delimiter: str) -> pa.Array:
    if not _holds_any(texts, f'{delimiter}"\r\n'.encode()):
        return texts
    quoted = _joined(['"', pc.replace_substring(texts, '"', '""'), '"'])
    return pc.if_else(pc.match_substring_regex(texts, f'[{delimiter}"\r\n]'), quoted, texts)


def _joined(parts: list[Any]) -> pa.Array:
    merged: list[Any] = []
    for part in parts:
        if isinstance(part, str) and merged and isinstance(merged[-1], str):
            merged[-1] += part
        else:
            merged.append(part)
    return pc.binary_join_element_wise(*(_scalar(one) if isinstance(one, str) else one for one in [*merged, ""]))


def _scalar(text: str) -> pa.Scalar:
    return from_texts([text])[0]


def _matches(texts: pa.Array, pattern: str) -> Any:
    return to_numpy(pc.match_substring_regex(texts, pattern), np.bool_)


def _holds_any(texts: pa.Array, wanted: bytes) -> bool:
    data = _bytes(texts)
    return any(byte in data for byte in wanted)


def _bytes(texts: pa.Array) -> bytes:
    """Of all its cells, one after the other."""
    _, offsets, data = texts.buffers()
    start, end = np.frombuffer(offsets, np.int32)[[texts.offset, texts.offset + len(texts)]].tolist()
    return bytes(data[start:end].to_pybytes()) if end > start else b""
