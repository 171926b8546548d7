"""Cells that Arrow holds. They read exactly as the same cells in a Python list do."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trainkit.data.columns.cells import LARGEST, Cell, as_cell
from trainkit.data.columns.coded import Coded, Indices
from trainkit.data.columns.stored.block import COMMA, COULD_GROUP, POINT, Cells, CodedCells, Plain
from trainkit.data.readers.tables.arrow.batch import python_values

_PLAIN = r"^-?[0-9]{1,20}(?:[.,][0-9]+)?(?:[eE][-+]?[0-9]{1,2})?$"
_COULD_GROUP = r"^-?[1-9][0-9]{0,2}[.,][0-9]{3}$"


class ArrowCells(Cells):
    """`rows` picks some of the column, which is copied only when their texts are asked for."""

    def __init__(self, column: pa.Array, plain: Plain | None, rows: Indices | None = None) -> None:
        self._column, self._plain, self._rows = column, plain, rows

    def __len__(self) -> int:
        return len(self._column if self._rows is None else self._rows)

    @property
    def plain(self) -> Plain | None:
        return self._plain

    def take(self, rows: Indices) -> Cells:
        plain = self._plain and Plain(self._plain.values[rows], self._plain.marks[rows])
        return ArrowCells(self._column, plain, rows if self._rows is None else self._rows[rows])

    def coded(self) -> Coded[Cell]:
        encoded = (self._column if self._rows is None else self._column.take(self._rows)).dictionary_encode("encode")
        coded = Coded(python_values(encoded.dictionary), encoded.indices.to_numpy())
        if encoded.dictionary.type == pa.string() and not encoded.dictionary.null_count:
            return coded
        return coded.mapped(as_cell)


def joined(parts: Sequence[Any]) -> Cells:
    """Of arrays and lists. Raises ValueError for a cell that is a list or a mapping."""
    filled = [part for part in parts if not _is_empty(part)]
    kinds = {None if isinstance(part, list) else part.type for part in filled}
    if len(kinds) != 1 or (kind := kinds.pop()) is None or not _can_be_coded(kind):
        return CodedCells.of(chain.from_iterable(one if isinstance(one, list) else python_values(one) for one in parts))
    column = pa.concat_arrays([pa.nulls(len(part), kind) if _is_empty(part) else part for part in parts])
    return ArrowCells(column, _plain(column))


def _is_empty(part: Any) -> bool:
    return bool(all(cell is None for cell in part) if isinstance(part, list) else part.null_count == len(part))


def _can_be_coded(kind: pa.DataType) -> bool:
    is_number = pa.types.is_integer(kind) or kind in (pa.float32(), pa.float64())
    return bool(is_number or kind in (pa.string(), pa.bool_()) or pa.types.is_date(kind) or pa.types.is_timestamp(kind))


def _plain(column: pa.Array) -> Plain | None:
    marks = np.zeros(len(column), np.int8)
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return _within_range(column.cast(pa.float64(), safe=False), marks)
    if column.type != pa.string() or not (is_plain := pc.match_substring_regex(column, _PLAIN)).true_count:
        return None
    texts = column if is_plain.true_count == len(column) else pc.if_else(is_plain, column, "nan").fill_null("nan")
    offsets = np.frombuffer(texts.buffers()[1], np.int32)[texts.offset :][: len(texts) + 1]
    data = np.frombuffer(texts.buffers()[2], np.uint8)[: offsets[-1]]
    for mark, sign in ((POINT, "."), (COMMA, ",")):
        if (data == ord(sign)).any():
            marks[pc.find_substring(texts, sign).to_numpy() >= 0] = mark
    fourth_last = data[np.maximum(offsets[1:] - 4, 0)]
    if len(rows := np.flatnonzero((fourth_last == ord(".")) | (fourth_last == ord(",")))):
        could_group = pc.match_substring_regex(texts.take(rows), _COULD_GROUP)
        marks[rows[could_group.to_numpy(zero_copy_only=False)]] |= COULD_GROUP
    with_points = pc.replace_substring(texts, ",", ".") if (marks & COMMA).any() else texts
    return _within_range(with_points.cast(pa.float64()), marks)


def _within_range(numbers: pa.Array, marks: Any) -> Plain:
    values = numbers.to_numpy(zero_copy_only=False)
    return Plain(np.where(np.abs(values) < LARGEST, values, np.nan), marks)
