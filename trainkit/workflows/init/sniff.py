"""Tells from the top of a file which task it is for. A table is left to `columns`."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from trainkit.data.columns.cells import is_number
from trainkit.data.profile.draft import Draft
from trainkit.data.readers.conll import looks_like_conllu
from trainkit.data.readers.jsonl import read_jsonl
from trainkit.data.readers.tables.delimited import find_layout
from trainkit.data.readers.tables.labeled_lines import looks_labeled
from trainkit.data.readers.tables.table import format_by_suffix
from trainkit.data.readers.text import Line, first_filled, read_top
from trainkit.errors import InputError


def guess_task(draft: Draft, label: str | None, texts: Sequence[str]) -> None:
    path: Path = draft.values["train"]
    if "type" in draft.values:
        return
    if path.is_dir() or re.search(r"idx[34]?[-.]ubyte|\.idx(\.gz)?$", path.name):
        draft.guess("type", "image_classification", "class folders" if path.is_dir() else "an IDX file")
        draft.remarks.append("for photos, add flip: true")
        return
    kind = draft.values.get("format") or format_by_suffix(path)
    if kind in ("parquet", "xlsx", "csv") or "columns" in draft.values:
        return
    top = read_top(path, draft.values.get("encoding", "utf-8"))[0]
    if not (first := first_filled(top)):
        raise InputError(f"{path} is empty")
    if kind == "jsonl" or re.match(r'\{\s*"', first):
        if _holds_tokens(path, top, label):
            draft.guess("type", "sequence_labeling", "lists of tokens and of tags")
    elif kind in ("conll", "conllu") or looks_like_conllu(top) or _is_column_file(top):
        draft.guess("type", "sequence_labeling", "a token a line, with its tag")
    elif _is_column_file(top, tag_at=0):
        draft.guess("type", "sequence_labeling", "a token a line, after its tag")
        draft.guess("label", "1")
        draft.guess("text", "2")
    elif kind == "tsv" or _is_table(path, top, draft, is_asked_for=bool(label or texts)):
        return
    elif kind is None and _is_spaced_table(top):
        draft.guess("delimiter", "space", "columns of numbers with spaces between them")
    elif kind == "lines" or _opens_with_labels(top):
        draft.guess("type", "text_classification", "each line is a label and a text; data.type picks another")
        draft.guess("format", "lines")
    elif label or texts:
        raise InputError(f"{path} has no columns that init can see; set data.delimiter, or data.format")
    else:
        draft.guess("type", "language_modeling", "plain text, with no labels")


def _holds_tokens(path: Path, top: list[Line], label: str | None) -> bool:
    first = next(read_jsonl(path, top, {})).fields
    lengths = [len(value) for value in first.values() if isinstance(value, list)]
    return len(set(lengths)) < len(lengths) and (label is None or isinstance(first.get(label), list))


def _is_column_file(top: list[Line], tag_at: int = -1) -> bool:
    """Runs of lines with one number of fields, the tag among which repeats, and blank lines between them."""
    runs = [list(run) for is_text, run in itertools.groupby((line.split() for _, line in top), bool) if is_text]
    rows = [row for run in runs for row in run]
    width, count = Counter(map(len, rows)).most_common(1)[0]
    are_sentences = len(runs) > max(1, len(rows) / 200) and len(rows) >= 2 * len(runs)
    num_tags, num_others = (len({row[place] for row in rows}) for place in (tag_at, -1 - tag_at))
    are_tags = 2 * num_tags <= len(rows) and num_tags <= 2 * num_others
    return are_sentences and width > 1 and count > 0.85 * len(rows) and are_tags


def _is_spaced_table(top: list[Line]) -> bool:
    rows = [line.split() for _, line in top if line.strip()]
    cells = [cell for row in rows for cell in row]
    is_even = Counter(map(len, rows)).most_common(1)[0][1] > 0.9 * len(rows) and len(cells) >= 2 * len(rows)
    return is_even and 2 * sum(map(is_number, cells)) > len(cells)


def _is_table(path: Path, top: list[Line], draft: Draft, is_asked_for: bool) -> bool:
    layout = find_layout(path, top, {}, draft.table)
    return bool(layout and layout.width > 1 and layout.agreement > (0.6 if is_asked_for else 0.9))


def _opens_with_labels(top: list[Line]) -> bool:
    """Lines of prose open with words that repeat too, but with many more, and with the words of the rest."""
    rows = [line.split() for _, line in top if line.strip()]
    opening, rest = {row[0] for row in rows}, [word for row in rows for word in row[1:]]
    are_labels = 5 * len(opening) <= max(len(rows), 10) and 4 * sum(word in opening for word in rest) < len(rest)
    return looks_labeled(top) and (rows[0][0].startswith("__label__") or are_labels)
