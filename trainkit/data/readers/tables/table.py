"""Reads a table in any of its formats."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from trainkit.data.readers.records import Dropped, Record
from trainkit.data.readers.tables.blanks import lines_with_blanks
from trainkit.data.readers.tables.delimited import Layout, find_layout, read_delimited
from trainkit.data.readers.tables.header import Wanted, folded
from trainkit.data.readers.tables.jsonl import read_jsonl
from trainkit.data.readers.tables.labeled_lines import looks_labeled, open_with_labels, read_labeled_lines
from trainkit.data.readers.tables.options import Format, TableOptions
from trainkit.data.readers.tables.parquet import read_parquet
from trainkit.data.readers.tables.xlsx import read_xlsx
from trainkit.data.readers.text import Line, first_filled, read_top, suffix_of
from trainkit.errors import InputError, listed
from trainkit.notes import note

_PROGRESS_ROWS = 250_000
_FORMATS: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".json": "jsonl",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".xlsm": "xlsx",
    ".xlsx": "xlsx",
}
_NOT_TABLES = (".xls", ".ods", ".numbers", ".zip", ".bz2", ".xz", ".zst", ".tar", ".tgz")


def read_table(path: Path, wanted: Wanted, options: TableOptions) -> Iterator[Record]:
    """A file's records, at least one. Each has every named column; the wanted ones are spelt as asked for."""
    dropped, count = Dropped(path), 0
    for count, record in enumerate(_records(path, wanted, options, dropped), 1):
        yield record
        if count % _PROGRESS_ROWS == 0:
            note(f"{path}: read {count:,} rows so far")
    dropped.report()
    if not count:
        raise InputError(f"{path} has no rows of data")


def has_labeled_lines(path: Path, wanted: Wanted, options: TableOptions) -> bool:
    """Whether `read_table` takes the file for lines of `label text`."""
    kind = options.format or format_by_suffix(path)
    top = [] if kind else read_top(path, options.encoding)[0]
    return (kind or _guess_format(path, top, wanted, options)) == "lines"


def format_by_suffix(path: Path) -> Format:
    return _FORMATS.get(suffix_of(path))


def _records(path: Path, wanted: Wanted, options: TableOptions, dropped: Dropped) -> Iterator[Record]:
    suffix = suffix_of(path)
    kind = options.format or _FORMATS.get(suffix)
    if kind == "parquet":
        return read_parquet(path, wanted)
    if kind == "xlsx":
        return read_xlsx(path, wanted, options, dropped)
    if not kind and suffix in _NOT_TABLES:
        raise InputError(f"{path}: cannot read {suffix} files; save the table as CSV, or xlsx")
    top, rest = read_top(path, options.encoding)
    if options.line_labels is not None and kind in (None, "lines"):
        if (kind or not options.columns) and open_with_labels(top, options.line_labels):
            note(f"{path}: read as lines of `label text`")
            kind = "lines"
        elif _is_prose(path, top, wanted, options):
            note(f"{path}: read as one text a line")
            texts = lines_with_blanks(chain(top, rest), True, dropped)
            return (Record(path, number, {wanted["text"]: text}) for number, text in texts)
        else:
            kind = "jsonl" if _opens_an_object(top) else _FORMATS.get(suffix, "tsv")
    if not kind and (kind := _guess_format(path, top, wanted, options)) == "lines":
        note(f"{path}: read as lines of `label text`; data.format: lines says so in the config")
    lines = lines_with_blanks(chain(top, rest), False, dropped) if options.is_for_prediction else chain(top, rest)
    if kind == "jsonl":
        return read_jsonl(path, lines, wanted)
    if kind == "lines":
        return read_labeled_lines(path, lines, wanted, dropped)
    return read_delimited(path, top, rest, wanted, replace(options, format=kind), dropped)


def _opens_an_object(top: list[Line]) -> bool:
    return first_filled(top).startswith("{")


def _is_prose(path: Path, top: list[Line], wanted: Wanted, options: TableOptions) -> bool:
    """Whether there is no header, and no sign of a table that lacks one. In prose, a space follows a comma."""
    if _opens_an_object(top):
        return False
    layout = find_layout(path, top, wanted, options)
    if layout is None or not (layout.num_missing or layout.names):
        return layout is None or (layout.width == 1 and layout.start > 0)
    if _holds_labels(layout, options):
        return False
    line, cells = layout.head[layout.start]
    is_regular = (bool(layout.names) or len(layout.head) > 1) and layout.width > 1 and layout.agreement > 0.9
    return not is_regular or dict(top)[line].count(f"{layout.dialect.delimiter} ") == len(cells) - 1


def _holds_labels(layout: Layout, options: TableOptions) -> bool:
    """Whether most rows have one of train's labels where `data.columns` puts it."""
    places = [place for place, name in enumerate(layout.names or ()) if folded(name) == folded(options.predicted or "")]
    found = [cells[place].strip() for _, cells in layout.head for place in places if len(cells) == layout.width]
    return 2 * sum(cell in (options.line_labels or ()) for cell in found) > len(layout.head)


def _guess_format(path: Path, top: list[Line], wanted: Wanted, options: TableOptions) -> Format:
    """For a suffix, such as `.txt`, that says nothing."""
    if options.columns or options.delimiter:
        return "tsv"
    if _opens_an_object(top):
        return "jsonl"
    layout = find_layout(path, top, wanted, options)
    if not layout or not layout.num_missing or "text" not in wanted or "text_pair" in wanted:
        return "tsv"
    # Where no label is asked for, the first word may just as well belong to the text.
    if "label" in wanted and looks_labeled(top):
        return "lines"
    if layout.width > 1 and layout.agreement > 0.9:
        return "tsv"
    raise InputError(
        f"{path}: found no header with {listed(map(repr, wanted.values()))}. For lines of `label text`"
        " set data.format: lines; for a table without a header, name its columns in data.columns"
    )
