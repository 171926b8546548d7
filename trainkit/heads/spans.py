"""Spans from tags in IOB1, BIO, BIOES and their kin, read as the CoNLL evaluation script reads them."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

_TAG = re.compile(r"([BIESMLU])(?:[-_](.+))?")
_SYNONYMS = {"M": "I", "L": "E", "U": "S"}  # BMES and BILOU


class Span(NamedTuple):
    start: int
    end: int  # past its last token
    type: str


@lru_cache(maxsize=4096)
def parse_tag(tag: str) -> tuple[str, str]:
    """Its prefix, one of B, I, E, S and O, and its type. A tag of no known form is outside every span."""
    match = _TAG.fullmatch(tag)
    return (_SYNONYMS.get(match[1], match[1]), match[2] or "") if match else ("O", "")


def continues(before: str, after: str) -> bool:
    """Whether two neighbouring tags are in one span."""
    (first, first_type), (second, second_type) = parse_tag(before), parse_tag(after)
    return first in "BI" and second in "IE" and first_type == second_type


def spans_of(tags: Sequence[str]) -> list[Span]:
    spans, start = [], 0
    for end, tag in enumerate(tags, 1):
        if end == len(tags) or not continues(tag, tags[end]):
            prefix, kind = parse_tag(tag)
            if prefix != "O":
                spans.append(Span(start, end, kind))
            start = end
    return spans
