"""The surveys of plain text, and of prompts with their responses."""

from typing import Any

import numpy as np

from trainkit.data.columns.text.corpus import Passage
from trainkit.data.columns.text.survey import check_cut, raising
from trainkit.data.encoder import EncodesLanguage
from trainkit.data.readers.shards import where
from trainkit.data.splits.files import Splits
from trainkit.data.survey.findings import percent
from trainkit.data.survey.survey import NUM_SHOWN, Item, Split, Survey, length_figures, picked
from trainkit.errors import cut, listed, shown
from trainkit.tasks.language_modeling.datasets import unknown_in

_MOST_UNKNOWN_CHARACTERS = 0.01
_SHORTEST_LINE = 30  # shorter ones, such as headings, repeat in any text
_LONGEST = 10_000  # what is compared of a line


def survey_pairs(split: Split, files: Splits[Any], encoder: EncodesLanguage) -> Survey:
    """A prompt may well have several good responses, so only whole pairs are compared."""
    path, every, encoded = files.path(split.name), files.samples(split.name), split.dataset.encoded
    items = [Item(where(path, every[index].line), hash(every[index][1:]), None) for index in picked(len(every))]
    samples = [
        {"where": where(path, one.line), "inputs": cut(repr(one.prompt)), "target": cut(repr(one.response))}
        for one in every[:NUM_SHOWN]
    ]
    figures = {"lengths": length_figures([len(prompt) + len(response) for prompt, response in encoded])}
    survey = Survey(len(every), items, len(items) == len(every), samples, figures)
    too_long = [where(path, line) for line in split.dataset.cut_lines]
    effect = f"keep {encoder.max_length} {encoder.unit}s"
    check_cut(split, survey, too_long, effect, raising(encoder, "data.context_length"))
    return survey


def survey_stream(split: Split, passage: Passage, encoder: EncodesLanguage) -> Survey:
    """Windows start anywhere, so it is lines that are compared."""
    borders, first = passage.line_borders(), passage.line_of(0)
    lengths = np.diff(borders) - 1
    lengths[-1] += passage[-1:] != "\n"
    lines = np.flatnonzero(lengths >= _SHORTEST_LINE)
    items = [
        Item(
            passage.where(first + line),
            hash(passage[borders[line] : borders[line] + min(lengths[line], _LONGEST)]),
            None,
        )
        for line in map(lines.item, picked(len(lines)))
    ]
    if not items:
        split.report.skip(f"repeats in {split.name}", f"it has no line of {_SHORTEST_LINE} characters or more")
    size = encoder.max_length
    samples = [
        {
            "where": passage.where(passage.line_of(start)),
            "inputs": cut(repr(passage[start : start + size])),
            "target": f"each next {encoder.unit}",
        }
        for start in range(0, len(passage), size)[:NUM_SHOWN]
    ]
    unknown, place = unknown_in(passage, encoder)
    share = unknown.total() / len(passage)
    if share > _MOST_UNKNOWN_CHARACTERS:
        split.report.warn(
            "unknown_tokens",
            f"{percent(share)} of the characters in {split.name} are unknown: {listed(map(shown, sorted(unknown)))}",
            "Check that the splits have the same language and data.encoding.",
            place,
        )
    figures = {"characters": len(passage), "unknown_tokens": share}
    is_whole = len(items) == len(lines)
    return Survey(len(split.dataset), items, is_whole, samples, figures, unit="long line", natural_repeats=0.05)
