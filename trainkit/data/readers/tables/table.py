"""Reads a table in any of its formats."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

from trainkit.data.readers.records import Dropped, Record
from trainkit.data.readers.shards import DataPath, numbered_shards, shards_of
from trainkit.data.readers.tables.batch import Batch, batched
from trainkit.data.readers.tables.blanks import lines_with_blanks
from trainkit.data.readers.tables.delimited import Layout, find_layout, read_delimited
from trainkit.data.readers.tables.header import MissingColumnError, Wanted, folded
from trainkit.data.readers.tables.jsonl import read_json
from trainkit.data.readers.tables.labeled_lines import looks_labeled, open_with_labels, read_labeled_lines
from trainkit.data.readers.tables.options import Format, TableOptions
from trainkit.data.readers.tables.xlsx import read_xlsx
from trainkit.data.readers.text import Line, TextFile, first_filled, suffix_of
from trainkit.errors import InputError, listed
from trainkit.notes import note

_PROGRESS_ROWS = 250_000
_FORMATS: dict[str, Format] = {
    ".arrow": "arrow",
    ".feather": "arrow",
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
_NOT_TABLES = (".xls", ".ods", ".numbers", ".zip", ".bz2", ".xz", ".tar", ".tgz")


def read_table(path: DataPath, wanted: Wanted, options: TableOptions) -> Iterator[Record]:
    """The rows of `read_batches`, one by one."""
    return chain.from_iterable(batch.records() for batch in read_batches(path, wanted, options))


def read_batches(path: DataPath, wanted: Wanted, options: TableOptions) -> Iterator[Batch]:
    """A table's rows, at least one, in bounded memory. The wanted columns are spelt as asked for."""
    count, columns = 0, _SharedColumns()
    for offset, shard in numbered_shards(path):
        dropped = Dropped(shard)
        for batch in columns.held_to(shard, offset, filter(None, _batches(shard, wanted, options, dropped))):
            yield batch
            if count // _PROGRESS_ROWS < (count := count + len(batch)) // _PROGRESS_ROWS:
                note(f"{path}: read {count - count % _PROGRESS_ROWS:,} rows so far", is_progress=True)
        dropped.report()
    if not count:
        raise InputError(f"{path} has no rows of data")


def has_labeled_lines(path: DataPath, wanted: Wanted, options: TableOptions) -> bool:
    """Whether `read_table` takes the file, or the first shard, for lines of `label text`."""
    first = shards_of(path)[0]
    kind = options.format or format_by_suffix(first)
    return (kind or _guess_format(TextFile(first, options.encoding), wanted, options)) == "lines"


def format_by_suffix(path: Path) -> Format:
    return _FORMATS.get(suffix_of(path))


class _SharedColumns:
    """Every shard must have the columns of the first that has rows, in any order and spelling."""

    def __init__(self) -> None:
        self.first: Path | None = None
        self.names: dict[str, None] = {}

    def held_to(self, shard: Path, offset: int, batches: Iterator[Batch]) -> Iterator[Batch]:
        if not self.first:
            for batch in batches:
                self.first = shard
                self.names |= dict.fromkeys(batch.names)
                yield batch.in_shard(offset, {}) if offset else batch
            return
        spelt, found = {folded(name): name for name in self.names}, set[str]()
        try:
            for batch in batches:
                others = [name for name in batch.names if name not in self.names]
                if extra := [
                    name for name in others if folded(name) not in spelt or spelt[folded(name)] in batch.names
                ]:
                    raise self._difference(shard, self.first, extra)
                batch = batch.in_shard(offset, {name: spelt[folded(name)] for name in others})
                found.update(batch.names)
                yield batch
        except MissingColumnError as error:
            raise InputError(f"the columns of {shard} differ from those of {self.first}\n{error.message}") from None
        if found and (missing := [name for name in self.names if name not in found]):
            raise self._difference(self.first, shard, missing)

    @staticmethod
    def _difference(richer: Path, poorer: Path, names: list[str]) -> InputError:
        problem = f"{richer} has columns that {poorer} lacks ({listed(map(repr, names))})"
        return InputError(problem=problem, fix="give every shard the same columns")


def _batches(path: Path, wanted: Wanted, options: TableOptions, dropped: Dropped) -> Iterator[Batch]:
    suffix = suffix_of(path)
    kind = options.format or _FORMATS.get(suffix)
    if kind == "parquet" or kind == "arrow":
        from trainkit.data.readers.tables.arrow.files import read_columnar

        return read_columnar(path, kind, wanted)
    if kind == "xlsx":
        return batched(path, read_xlsx(path, wanted, options, dropped))
    if not kind and suffix in _NOT_TABLES:
        raise InputError(f"{path}: cannot read {suffix} files; save the table as CSV, or xlsx")
    file = TextFile(path, options.encoding)
    if file.holds_array and kind in (None, "jsonl"):
        return read_json(file, wanted, options, dropped)
    top = file.top
    if options.line_labels is not None and kind in (None, "lines"):
        if (kind or not options.columns) and open_with_labels(top, options.line_labels):
            note(f"{path}: read as lines of `label text`")
            kind = "lines"
        elif _is_prose(path, top, wanted, options):
            note(f"{path}: read as one text a line")
            texts = lines_with_blanks(file.lines(), True, dropped)
            return batched(path, (Record(path, number, {wanted["text"]: text}) for number, text in texts))
        else:
            kind = "jsonl" if _opens_an_object(top) else _FORMATS.get(suffix, "tsv")
    if not kind and (kind := _guess_format(file, wanted, options)) == "lines":
        note(f"{path}: read as lines of `label text`; data.format: lines says so in the config")
    if kind == "jsonl":
        return read_json(file, wanted, options, dropped)
    if kind == "lines":
        return read_labeled_lines(file, wanted, options, dropped)
    return read_delimited(file, wanted, replace(options, format=kind), dropped)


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


def _guess_format(file: TextFile, wanted: Wanted, options: TableOptions) -> Format:
    """For a suffix, such as `.txt`, that says nothing."""
    if options.columns or options.delimiter:
        return "tsv"
    if file.holds_array or _opens_an_object(file.top):
        return "jsonl"
    path, top = file.path, file.top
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
