"""The rows of sums and averages that a spreadsheet has among its data."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from trainkit.data.columns.coded import Indices
from trainkit.data.readers.records import Dropped, Record
from trainkit.data.readers.shards import where
from trainkit.data.readers.tables.batch import Batch, RecordBatch
from trainkit.errors import counted, shown
from trainkit.notes import note

_SUMMARY = re.compile(
    r"(?P<certain>(sub|sous|grand)[- ]?tota+l[es]?|zwischensumme|小计|小計)"
    r"|(?P<total>(.{1,40} )?tota+l[es]?|sum(me|a)?|gesamt\w*|итого|合计|合計|总计)"
    r"|average|avg|mean|median|minimum|maximum|durchschnitt|mittelwert|moyenne|promedio|среднее|平均"
)


def without_totals(batches: Iterable[Batch], dropped: Dropped) -> Iterator[Batch]:
    """Without subtotals, and without closing rows that open with a word like `Total` or `Average`.

    A word that opens several rows, or one before the end, may well be a category, so its rows stay.
    """
    totals, waiting = _Totals(dropped), list[Batch]()
    for batch in batches:
        rows = _suspects(batch)
        for record in (batch if len(rows) == len(batch) else batch.take(rows)).records():
            totals.add(record)
        waiting.append(batch)
        if not totals.undecided:
            yield from totals.taken_from(waiting)
            waiting = []
    totals.finish()
    yield from totals.taken_from(waiting)


class _Totals:
    def __init__(self, dropped: Dropped) -> None:
        self.dropped, self.lines = dropped, list[int]()
        self.undecided: list[tuple[int, re.Match[str]]] = []  # since the last row of data
        self.counts = Counter[str]()
        self.num_kept, self.first_kept = 0, (0, "")

    def add(self, record: Record) -> None:
        opening = str(next(filter(None, record.fields.values()), ""))
        if not (word := _SUMMARY.fullmatch(opening.strip(" :").lower())):
            self._decide(at_end=False)
        elif word["certain"]:
            self._drop(record.line)
        else:
            self.counts[word[0]] += 1
            self.undecided.append((record.line, word))

    def finish(self) -> None:
        self._decide(at_end=True)
        if self.num_kept:
            line, word = self.first_kept
            note(
                f"{where(self.dropped.path, line)}: kept {counted(self.num_kept, 'row')} opening with a word like"
                f" {shown(word)} as data; remove any that only adds up other rows"
            )

    def taken_from(self, batches: list[Batch]) -> Iterator[Batch]:
        lines, self.lines = self.lines, []
        return filter(None, (batch.take(~np.isin(batch.lines, lines)) if lines else batch for batch in batches))

    def _decide(self, at_end: bool) -> None:
        for line, word in self.undecided:
            if at_end and self.counts[word[0]] == 1:
                self._drop(line)
            elif word["total"]:
                self.first_kept = self.first_kept if self.num_kept else (line, word[0])
                self.num_kept += 1
        self.undecided.clear()

    def _drop(self, line: int) -> None:
        self.lines.append(line)
        self.dropped.add(line, "of totals or averages")


def _suspects(batch: Batch) -> Indices:
    """The rows that may open with such a word. With them the first row and each next one, which may be data."""
    rows = np.arange(len(batch))
    if isinstance(batch, RecordBatch):
        return rows
    import pyarrow as pa
    import pyarrow.compute as pc

    found, pattern = [rows[:1]], "(?i)^[ :]*(?:" + _SUMMARY.pattern.replace(r"\w", ".") + ")[ :]*$"
    for column in map(batch.column, batch.names):
        if column.type == pa.string():
            texts = (column if len(rows) == len(batch) else column.take(rows)).fill_null("")
            suspects = rows[pc.match_substring_regex(texts, pattern).to_numpy(zero_copy_only=False)]
            found += [suspects, np.minimum(suspects + 1, len(batch) - 1)]
            if not len(rows := rows[pc.binary_length(texts).to_numpy() == 0]):
                break
    return np.unique(np.concatenate(found))
