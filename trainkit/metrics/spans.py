"""Spans from tags in IOB1, BIO, BIOES and their kin, read as the CoNLL evaluation script reads them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

import torch

from trainkit.engine.scoring.metrics import MetricTotals
from trainkit.engine.scoring.shapes import as_tensors, misfit
from trainkit.errors import InputError, listed
from trainkit.registry import register
from trainkit.signature import about

PADDING_INDEX = -100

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


def tag_sequences(output: Any, target: Any, labels: Sequence[str]) -> Iterator[tuple[list[str], list[str]]]:
    """The true and the predicted tags of each sentence of a batch."""
    scores, target = as_tensors(output, target)
    if scores.dim() != 3 or scores.shape[:2] != target.shape or scores.shape[2] > len(labels):
        raise misfit(scores, target, f"expected (batch, time, {len(labels)}) and (batch, time)")
    if not bool((((target >= 0) & (target < len(labels))) | (target == PADDING_INDEX)).all()):
        raise misfit(scores, target, f"targets must be tags from 0 to {len(labels) - 1}, or {PADDING_INDEX}")
    for true, predicted in zip(target.long().tolist(), scores.argmax(-1).tolist(), strict=True):
        places = [place for place, number in enumerate(true) if number != PADDING_INDEX]
        yield [labels[true[place]] for place in places], [labels[predicted[place]] for place in places]


def span_pairs(sentences: Iterable[tuple[list[str], list[str]]]) -> Iterator[tuple[str | None, str | None]]:
    """The true and the predicted type of each stretch of tokens that either side takes for a span."""
    for sentence in sentences:
        true, predicted = ({span[:2]: span.type or "span" for span in spans_of(tags)} for tags in sentence)
        yield from ((true.get(ends), predicted.get(ends)) for ends in true | predicted)


@register("metric", "span_f1")
class SpanF1:
    """The micro-averaged F1 of spans, each right only with its type and both ends."""

    higher_is_better = True

    def __init__(self, labels: Annotated[list[str], about("the tags, in the order of their numbers")]) -> None:
        if all(parse_tag(label)[0] == "O" for label in labels):
            raise InputError(f"span_f1 needs tags such as B-PER and I-PER, not {listed(labels, 4)}; use accuracy")
        self.labels = labels

    def update(self, output: Any, target: Any) -> MetricTotals:
        pairs = list(span_pairs(tag_sequences(output, target, self.labels)))
        return {
            "num_hits": sum(true == predicted for true, predicted in pairs),
            "num_spans": sum((true is not None) + (predicted is not None) for true, predicted in pairs),
            "num_nan": as_tensors(output, target)[0].isnan().sum(),
        }

    def compute(self, totals: MetricTotals) -> float:
        return torch.nan if totals["num_nan"] else float(2 * totals["num_hits"] / max(totals["num_spans"], 1))
