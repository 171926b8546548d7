"""The rows of sums and averages that a spreadsheet has among its data."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from trainkit.data.readers.records import Dropped, Record
from trainkit.data.readers.shards import where
from trainkit.errors import counted, shown
from trainkit.notes import note

_SUMMARY = re.compile(
    r"(?P<certain>(sub|sous|grand)[- ]?tota+l[es]?|zwischensumme|小计|小計)"
    r"|(?P<total>(.{1,40} )?tota+l[es]?|sum(me|a)?|gesamt\w*|итого|合计|合計|总计)"
    r"|average|avg|mean|median|minimum|maximum|durchschnitt|mittelwert|moyenne|promedio|среднее|平均"
)


def without_totals(records: Iterable[Record], dropped: Dropped) -> Iterator[Record]:
    """Without subtotals, and without closing rows that open with a word like `Total` or `Average`.

    A word that opens several rows, or one before the end, may well be a category, so its rows stay.
    """
    held: list[tuple[Record, re.Match[str]]] = []
    counts, totals = Counter[str](), []

    def released(at_end: bool) -> Iterator[Record]:
        for record, word in held:
            if at_end and counts[word[0]] == 1:
                dropped.add(record.line, "of totals or averages")
                continue
            if word["total"]:
                totals.append((record.line, word[0]))
            yield record
        held.clear()

    for record in records:
        opening = str(next(filter(None, record.fields.values()), ""))
        if not (word := _SUMMARY.fullmatch(opening.strip(" :").lower())):
            yield from released(at_end=False) if held else ()
            yield record
        elif word["certain"]:
            dropped.add(record.line, "of totals or averages")
        else:
            counts[word[0]] += 1
            held.append((record, word))
    yield from released(at_end=True)
    if totals:
        note(
            f"{where(dropped.path, totals[0][0])}: kept {counted(len(totals), 'row')} opening with a word like"
            f" {shown(totals[0][1])} as data; remove any that only adds up other rows"
        )
