"""The surveys of plain text, and of prompts with their responses."""

from typing import Any

from trainkit.data.columns.text.survey import check_cut, raising
from trainkit.data.encoder import EncodesLanguage
from trainkit.data.readers.shards import where
from trainkit.data.splits.files import FileSplits
from trainkit.data.survey.findings import percent
from trainkit.data.survey.survey import NUM_SHOWN, Item, Split, Survey, length_figures, picked
from trainkit.errors import cut, listed, shown
from trainkit.tasks.language_modeling.tails import where_in_text

_MOST_UNKNOWN_CHARACTERS = 0.01
_SHORTEST_LINE = 30  # shorter ones, such as headings, repeat in any text


def survey_pairs(split: Split, files: FileSplits[Any], encoder: EncodesLanguage) -> Survey:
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


def survey_stream(split: Split, files: FileSplits[Any], encoder: EncodesLanguage) -> Survey:
    """Windows start anywhere, so it is lines that are compared."""
    path, (passage,) = files.path(split.name), files.samples(split.name)
    lines = [pair for pair in enumerate(passage.text.split("\n"), passage.line) if len(pair[1]) >= _SHORTEST_LINE]
    items = [Item(where_in_text(path, lines[index][0]), hash(lines[index][1]), None) for index in picked(len(lines))]
    if not items:
        split.report.skip(f"repeats in {split.name}", f"it has no line of {_SHORTEST_LINE} characters or more")
    size = encoder.max_length
    samples = [
        {
            "where": where_in_text(path, passage.line_of(start)),
            "inputs": cut(repr(passage.text[start : start + size])),
            "target": f"each next {encoder.unit}",
        }
        for start in range(0, len(passage.text), size)[:NUM_SHOWN]
    ]
    unknown = encoder.unknown(passage.text)
    share = unknown.total() / len(passage.text)
    if share > _MOST_UNKNOWN_CHARACTERS:
        split.report.warn(
            "unknown_tokens",
            f"{percent(share)} of the characters in {split.name} are unknown: {listed(map(shown, sorted(unknown)))}",
            "Check that the splits have the same language and data.encoding.",
            where_in_text(path, passage.line_of(min(map(passage.text.index, unknown)))),
        )
    figures = {"characters": len(passage.text), "unknown_tokens": share}
    is_whole = len(items) == len(lines)
    return Survey(len(split.dataset), items, is_whole, samples, figures, unit="long line", natural_repeats=0.05)
