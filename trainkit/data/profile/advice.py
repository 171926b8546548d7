"""What `trainkit init` asks about a table: which columns to leave out, and how to read the others."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np

from trainkit.data.columns.cells import Cell, as_category, as_cell, as_number, is_usual_mark
from trainkit.data.columns.kinds import Contents, LabelType
from trainkit.data.columns.label import marks_among
from trainkit.data.columns.totals import without_totals
from trainkit.data.readers.images import is_image
from trainkit.data.readers.records import Dropped, Record
from trainkit.data.readers.tables.batch import batched

FREE_TEXT = "free text"
UNREAD = "most values differ, and they are no numbers or dates that trainkit reads"

_SAMPLE_ROWS = 10_000
_KEY_NAME = re.compile(r"(?i:(?:^|[\W_])(?:id|uid|key|code)$|^(?:id|code)[\W_])|[a-z](?:I[Dd]|Code)$")
_ID_NAME = re.compile(_KEY_NAME.pattern + r"|(?i:(?:^|[\W_])(?:no|nr|num|number|index|idx)\.?$)")
_POSTAL_NAME = re.compile(r"(?i)zip|post(?:al)?[\W_]?code")
_YEARS = range(1500, 2201)
_MOST_KEY_VARIETY = 0.3
_MOST_STRAY_LABELS = 30


@dataclass
class Advice:
    """Each field but `left_out`, whose keys go into `ignore`, is the option of that name."""

    label_type: LabelType
    left_out: dict[str, str] = field(default_factory=dict)  # the reason, by column
    categorical: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    skip_labels: list[str] = field(default_factory=list)


def advise(records: Iterable[Record], label: str) -> Advice:
    """Looks at every label, and at no more than 30,000 records, spread evenly over the table."""
    every_label = Counter[Cell]()

    def counting() -> Iterator[Record]:
        batches = without_totals(batched(Path(), records), Dropped(Path()))
        for record in chain.from_iterable(batch.records() for batch in batches):
            every_label[record.text(label)] += 1
            yield record

    sample, num_rows = _sample(counting())
    labels = [record.text(label) for record in sample]
    of_label = Contents.of(Counter[Cell](labels), ())
    advice = Advice(of_label.label_type)
    if advice.label_type == "classes":
        marks = marks_among(list(dict.fromkeys(filter(None, labels))))
        advice.skip_labels = marks if len(set(labels) - {"", *marks}) >= 2 else []
    else:
        advice.missing += _marks(of_label)
        whole = of_label if len(sample) == num_rows else Contents.of(every_label, ())
        strays = [str(cell) for cell in whole.words + whole.dates if cell not in advice.missing]
        advice.skip_labels = strays if len(strays) <= _MOST_STRAY_LABELS else []
    names, copies = [name for name in dict.fromkeys(n for record in sample for n in record.fields) if name != label], []
    for name in names:
        try:
            cells = [as_cell(record.fields.get(name)) for record in sample]
        except ValueError:
            advice.left_out[name] = "lists or mappings"
            continue
        contents = Contents.of(Counter(cells), ())
        is_coded = contents.kind == "numbers" and _holds_codes(name, contents)
        if reason := _uselessness(name, contents, is_coded, num_rows):
            advice.left_out[name] = reason
            continue
        if _is_copy(cells, labels, advice.label_type):
            copies.append(name)
        if is_coded:
            advice.categorical.append(name)
        elif contents.kind != "categories":
            advice.missing += [mark for mark in _marks(contents) if mark not in advice.missing]
    if len(copies) + len(advice.left_out) < len(names):  # else it is all that there is to learn from
        advice.left_out |= dict.fromkeys(copies, "a copy of the label")
        advice.categorical = [name for name in advice.categorical if name not in copies]
    return advice


def are_image_paths(cells: Collection[Cell]) -> bool:
    """Or their addresses. A text that ends in one has more words than a path has."""
    paths = (str(cell).strip().partition("?")[0] for cell in cells)
    return 2 * sum(path.count(" ") < 8 and is_image(Path(path)) for path in paths) > len(cells)


def _sample(records: Iterable[Record]) -> tuple[list[Record], int]:
    sample: list[Record] = []
    count, stride = 0, 1
    for count, record in enumerate(records, 1):
        if (count - 1) % stride == 0:
            sample.append(record)
        if len(sample) == 3 * _SAMPLE_ROWS:  # an odd stride, since classes often take turns
            sample, stride = sample[::3], stride * 3
    return sample, count


def _marks(contents: Contents) -> list[str]:
    """Words that recur among numbers, such as `unknown`. One that does not is a slip, which training reports."""
    recurring = [str(word).strip() for word, count in contents.words.items() if count > 2]
    return [word for word in recurring if not re.search(r"\d", word)]


def _holds_codes(name: str, contents: Contents) -> bool:
    """Whether a column that is mostly numbers is categories all the same: 2, 4 and `more`, or ids and codes."""
    words, numbers = contents.words, contents.numbers
    is_scale = len(numbers) <= 20 and bool(words) and min(words.values()) > 2
    is_mixed = len(words) > 10 and 10 * words.total() > numbers.total()
    is_padded = any(re.fullmatch(r"0\d{3,}", str(cell).strip()) for cell in numbers)
    is_key = _KEY_NAME.search(name) and len(numbers) <= _MOST_KEY_VARIETY * numbers.total()
    return is_scale or is_mixed or is_padded or bool((is_key or _POSTAL_NAME.search(name)) and contents.whole_numbers)


def _uselessness(name: str, contents: Contents, is_coded: bool, num_rows: int) -> str | None:
    filled = contents.numbers + contents.dates + contents.words
    variety = len(filled) / max(filled.total(), 1)
    if contents.kind in ("empty", "constant"):
        return contents.kind
    if contents.kind == "dates":
        return None if contents.date_order else "dates that could have the day or the month first"
    if contents.kind == "numbers" and not is_coded:
        if not (whole := contents.whole_numbers):
            return None
        if variety > _MOST_KEY_VARIETY and _ID_NAME.search(name):
            return "an id"
        is_count = variety == 1 and len(whole) >= 20 and whole[-1] - whole[0] < 1.1 * num_rows
        return "a running number" if is_count and not (whole[0] in _YEARS and whole[-1] in _YEARS) else None
    if variety > 0.2 and are_image_paths(filled):
        return "paths of images"
    # Where a script has no spaces, two characters make about a word.
    lengths = [
        len(str(cell).split()) + len(re.findall("[\u0e00-\u0eff\u3040-\u9fff]", str(cell))) / 2 for cell in filled
    ]
    if np.mean(lengths) >= 4 and 2 * sum(count == 1 for count in filled.values()) >= len(filled):
        return FREE_TEXT
    if variety <= 0.5 or len(filled) < 20:
        return None
    if _ID_NAME.search(name):
        return "an id"
    if is_coded and not contents.words:
        return "codes, most of which differ"
    return UNREAD


def _is_copy(cells: Sequence[Cell], labels: Sequence[str], label_type: LabelType) -> bool:
    """Whether it has the label's classes under other names, or numbers in the same or the opposite order."""
    pairs = [(cell, label) for cell, label in zip(cells, labels, strict=True) if not is_usual_mark(label)]
    if label_type == "classes":
        counts = Counter((as_category(cell), label) for cell, label in pairs)
        commonest = {label: (cell, count) for (cell, label), count in reversed(counts.most_common())}
        is_renaming = len({cell for cell, _ in commonest.values()}) == len(commonest) > 1
        return is_renaming and sum(count for _, count in commonest.values()) >= 0.995 * len(pairs)
    values = np.fmin.reduce(np.array([list(map(as_number, pair)) for pair in pairs]), 2)  # (rows, 2)
    values = values[~np.isnan(values).any(1)]
    if 2 * len(values) < len(pairs) or not np.ptp(values, 0).all():
        return False
    ranks = [np.unique(column, return_inverse=True)[1] for column in values.T]
    return bool(abs(np.min(np.corrcoef(ranks))) > 0.9999)
