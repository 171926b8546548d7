"""Between spans of characters and tags of tokens."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, NamedTuple

from trainkit.data.readers.annotations import CharSpan
from trainkit.data.readers.records import Record
from trainkit.data.tokenizer import Borders, token_borders
from trainkit.errors import InputError, counted, shown
from trainkit.notes import note
from trainkit.signature import about

Offsets = Annotated[Literal["characters", "utf16"] | None, about("what a span's offsets count; default: as they fit")]
Overlaps = Annotated[Literal["error", "longest"], about("longest keeps the longest of spans that overlap")]

TRIMMED = "with spaces at an end, which are cut off"
WIDENED = "with an end inside a token, widened to whole tokens in training and in the scores"
LOST = "left out for want of a token of its own"
OVERLAPPED = "left out for a longer one that overlaps it"

_ASTRAL = re.compile("[\U00010000-\U0010ffff]")  # two units of UTF-16
_SPACING = re.compile(r"\s|\\[nr]")  # Label Studio spells out a line break in a quote


class MarkedText(NamedTuple):
    record: Record
    text: str
    spans: list[CharSpan]


class Change(NamedTuple):
    """A span that the tags do not give back as it was written."""

    what: str
    example: str


def in_characters(texts: Sequence[MarkedText], offsets: Offsets) -> Sequence[MarkedText]:
    """JavaScript counts an emoji twice. Unless `offsets` says, the count under which more spans fit is the file's."""
    recounted = [one._replace(spans=_from_utf16(one.text, one.spans)) for one in texts]
    differing = [(one, other) for one, other in zip(texts, recounted, strict=True) if one.spans != other.spans]
    if offsets or not differing:
        return recounted if offsets == "utf16" else texts
    as_written, as_utf16 = (sum(map(_num_fitting, side)) for side in zip(*differing, strict=True))
    where = differing[0][0].record.where
    if as_utf16 > as_written:
        note(
            f"{where}: offsets are read as UTF-16 units, in which an emoji counts twice, since {as_utf16:,} spans fit"
            f" the text that way and {as_written:,} as characters; data.offsets: utf16 says so in the config"
        )
        return recounted
    if as_utf16 == as_written:
        note(
            f"{where}: offsets are read as characters, though they fit as UTF-16 units too, in which an emoji counts"
            " twice; set data.offsets to characters or utf16"
        )
    return texts


def tags_for(one: MarkedText, overlaps: Overlaps) -> tuple[list[str], list[str], list[Change]]:
    """Its tokens and their tags in BIO. The tokens never depend on the spans, which prediction does not have."""
    text, borders = one.text, token_borders(one.text)
    starts, ends = [start for start, _ in borders], [end for _, end in borders]
    tags, owners, changes = ["O"] * len(borders), dict[int, CharSpan](), []
    written = {span[:3]: _checked(one, span) for span in one.spans}.values()
    for span in sorted(written, key=lambda span: (span.start - span.end, span.start)):
        places, quote = range(bisect_right(ends, span.start), bisect_left(starts, span.end)), _shown(text, span)
        rivals = [owners[place] for place in places if place in owners]
        if overlapping := next((other for other in rivals if other.start < span.end and span.start < other.end), None):
            if overlaps == "error":
                raise InputError(
                    f"{one.record.where}: the spans {_shown(text, overlapping)} and {quote} overlap, and a token has"
                    " one tag; remove one, or set data.overlaps: longest to keep the longer",
                    "data.overlaps",
                )
            changes.append(Change(OVERLAPPED, quote))
        elif rivals or not places or span.start == span.end:
            changes.append(Change(LOST, quote))
        else:
            for place in places:
                tags[place], owners[place] = f"{'I' if place > places[0] else 'B'}-{span.type}", span
            start, end = starts[places[0]], ends[places[-1]]
            if (start, end) != span[:2]:
                is_wider = start < span.start or end > span.end
                changes.append(Change(WIDENED if is_wider else TRIMMED, f"{quote} to {shown(text[start:end])}"))
    return [text[start:end] for start, end in borders], tags, changes


def renamed(spans: Sequence[CharSpan], label_map: Mapping[str, str]) -> list[CharSpan]:
    """A span whose type becomes O is none."""
    return [span._replace(type=name) for span in spans if (name := label_map.get(span.type, span.type)) != "O"]


def report_changes(changes: Sequence[tuple[Record, Change]], num_spans: int) -> None:
    for what in dict.fromkeys(change.what for _, change in changes):
        alike = [(record, change) for record, change in changes if change.what == what]
        where, example = alike[0][0].where, alike[0][1].example
        if what == WIDENED and len(alike) > max(num_spans / 2, 20):
            raise InputError(
                f"{where}: {len(alike):,} of {num_spans:,} spans have an end inside a token, as from {example};"
                " offsets count characters from 0, and `end` is the place after the span's last one"
            )
        note(f"{where}: {len(alike):,} of {counted(num_spans, 'span')} {what}; here {example}")


def borders_in(text: str, tokens: Sequence[str]) -> Borders | None:
    """Where given tokens are in their text. None unless they spell it, with nothing but spaces between them."""
    borders, end = [], 0
    for token in map(str.strip, tokens):
        start = text.find(token, end)
        if start < 0 or text[end:start].strip():
            return None
        borders.append((start, end := start + len(token)))
    return borders


def _checked(one: MarkedText, span: CharSpan) -> CharSpan:
    problem = f"{one.record.where}: the {span.type} span from {span.start} to {span.end}"
    if not 0 <= span.start <= span.end <= len(one.text):
        raise InputError(f"{problem} is not within its text of {counted(len(one.text), 'character')}; correct it")
    if span.quote is not None and not _has_its_quote(one.text, span):
        raise InputError(
            f"{problem} quotes {shown(span.quote)}, and the text there is {shown(one.text[span.start : span.end])};"
            " correct its offsets, or say in data.offsets what they count"
        )
    return span


def _has_its_quote(text: str, span: CharSpan) -> bool:
    return _SPACING.sub("", span.quote or "") == _SPACING.sub("", text[span.start : span.end])


def _num_fitting(one: MarkedText) -> int:
    borders = token_borders(one.text)
    starts, ends = {start for start, _ in borders}, {end for _, end in borders}
    return sum(
        span.start in starts and span.end in ends if span.quote is None else _has_its_quote(one.text, span)
        for span in one.spans
    )


def _from_utf16(text: str, spans: list[CharSpan]) -> list[CharSpan]:
    places = (match.start() for match in _ASTRAL.finditer(text))
    pairs = [place + count for count, place in enumerate(places)]  # where each starts, in units
    return [
        span._replace(
            start=span.start - bisect_left(pairs, span.start), end=span.end - bisect_left(pairs, span.end - 1)
        )
        for span in spans
    ]


def _shown(text: str, span: CharSpan) -> str:
    return f"{span.type} {shown(text[span.start : span.end])}"
