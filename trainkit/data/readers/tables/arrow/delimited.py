"""Reads the regular parts of a CSV or TSV. It declines a part that needs a rule for untidy rows, or an error's line."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from trainkit.data.readers.tables.arrow.batch import ArrowBatch, stripped
from trainkit.data.readers.tables.arrow.buffers import from_bytes, from_numpy, from_texts, to_numpy
from trainkit.data.readers.tables.batch import Batch, Indices
from trainkit.data.readers.tables.header import folded, repeats_header, spare_name

_INSIDE_QUOTES = '(?:[^"]|"")*'
_ESCAPED = f'^"{_INSIDE_QUOTES}""{_INSIDE_QUOTES}"$'


@dataclass(frozen=True)
class DelimitedParser:
    """`width` is that of most rows, which may end in a delimiter that the header lacks, or lack one."""

    path: Path
    delimiter: str
    quoting: bool | None
    names: list[str]
    width: int
    is_for_prediction: bool

    def batch(self, text: str, line: int, num_lines: int) -> Batch | None:
        """Of whole rows, the first of which is on this `line`."""
        columns = self._cells(text)
        if columns is None or any(self.names[self.width :]):
            return None
        lines = np.arange(line, line + len(columns[0]))
        if len(lines) < num_lines:
            breaks = sum(to_numpy(pc.count_substring(column, "\n"), np.int32) for column in columns)
            lines += np.cumsum(breaks) - breaks
        empty = _rows_where(columns, lambda _, cells: _is_blank(cells))
        named = self._named(columns)
        if named is None or (len(empty) and self.is_for_prediction) or self._repeats_header(columns):
            return None
        batch = ArrowBatch(self.path, lines, named)
        return batch.take(np.delete(np.arange(len(lines)), empty)) if len(empty) else batch

    def _cells(self, text: str) -> list[pa.Array] | None:
        data = text.encode(errors="surrogatepass")
        has_quotes = bool(self.quoting) and '"' in text
        skips_spaces = bool(self.quoting) and " " in text
        if has_quotes and self._is_regular(data, spaces_in_quotes=True):
            skips_spaces = False
        elif has_quotes and not self._is_regular(data, spaces_in_quotes=False):
            return None
        keys = list(map(str, range(self.width)))
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=keys),
                pyarrow.csv.ParseOptions(
                    delimiter=self.delimiter,
                    quote_char=has_quotes and '"',
                    newlines_in_values=has_quotes,
                    ignore_empty_lines=False,
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
            )
        except pa.ArrowInvalid:
            return None
        columns = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
        if skips_spaces:
            return [pc.ascii_ltrim(column, " ") for column in columns]
        return list(map(_unescaped, columns)) if self.quoting is None and '""' in text else columns

    def _is_regular(self, data: bytes, spaces_in_quotes: bool) -> bool:
        """Whether every quote is closed at its cell's end, and spaces open only quoted cells, or only the others.

        Arrow checks no quotes. Nor does it tell which cells had them, and only the others lose their opening spaces.
        """
        gap = rf"\x{ord(self.delimiter):02x}\n"
        plain = f'(?:[^" {gap}][^{gap}]*)?'
        cell = f'"{_INSIDE_QUOTES}"|{plain}' if spaces_in_quotes else f'"(?:(?:[^" ]|""){_INSIDE_QUOTES})?"| *{plain}'
        return bool(pc.match_substring_regex(from_bytes(data), f"^(?:(?:{cell})[{gap}])*$").true_count)

    def _named(self, columns: list[pa.Array]) -> dict[str, pa.Array] | None:
        named = {}
        for place, column in enumerate(columns):
            if place < len(self.names) and self.names[place]:
                named[self.names[place]] = column
            elif (num_blank := _is_blank(column).true_count) < len(column):
                if self.width != len(self.names) or (self.is_for_prediction and num_blank):
                    return None
                if self.is_for_prediction:
                    named[spare_name(place + 1, self.names)] = column
        return named

    def _repeats_header(self, columns: list[pa.Array]) -> bool:
        def may_be_name(place: int, cells: pa.Array) -> pa.Array:
            letters = (rf"\x{{{ord(letter):x}}}" for letter in keys[place])
            return pc.match_substring_regex(cells, "(?i)" + r"[\x00- _]*".join(["^", *letters, r"$|[^\x00-\x7f]"]))

        keys = list(map(folded, self.names))
        rows = from_numpy(_rows_where(columns[: len(keys)], may_be_name))
        candidates = zip(*(column.take(rows).to_pylist() for column in columns), strict=True) if len(rows) else ()
        return any(repeats_header(cells, keys) for cells in candidates)


def _rows_where(columns: Sequence[pa.Array], holds: Callable[[int, pa.Array], pa.Array]) -> Indices:
    """Those where it `holds` in every column. Most are out after the smallest column."""
    rows = np.arange(len(columns[0]))
    for place, column in sorted(enumerate(columns), key=lambda pair: pair[1].get_total_buffer_size()):
        cells = column.take(from_numpy(rows)) if len(rows) < len(column) else column
        rows = rows[to_numpy(holds(place, cells), np.bool_)]
        if not len(rows):
            break
    return rows


def _is_blank(cells: pa.Array) -> pa.Array:
    return pc.equal(stripped(cells), from_texts([""])[0])


def _unescaped(cells: pa.Array) -> pa.Array:
    inside = pc.replace_substring(pc.utf8_slice_codeunits(cells, 1, -1), '""', '"')
    return pc.if_else(pc.match_substring_regex(cells, _ESCAPED), inside, cells)
