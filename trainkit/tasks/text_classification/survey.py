"""The survey of texts with a label."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from trainkit.data.columns.text.survey import check_cut, raising, token_figures
from trainkit.data.encoder import EncodesTexts, Texts
from trainkit.data.labels.targets import Targets
from trainkit.data.readers.shards import DataPath, where
from trainkit.data.survey.survey import NUM_SHOWN, Item, Split, Survey, picked
from trainkit.errors import cut
from trainkit.tasks.text_classification.rows import TextRows


class _Example(NamedTuple):
    line: int
    texts: Texts
    label: str
    num_cut: int


def survey_texts(
    split: Split, path: DataPath, every: TextRows, encoder: EncodesTexts, columns: Iterable[str], labels: Targets
) -> Survey:
    rows, vocabulary = every[np.array(picked(len(every)))], encoder.vocabulary
    shown = [labels.shown(rows.labels, row) for row in range(len(rows))]
    examples = list(map(_Example, rows.lines.tolist(), rows.tokens, shown, rows.tokens.num_cut.tolist()))
    fold = str.casefold if vocabulary.lowercase else str
    items = [
        Item(
            where(path, one.line),
            hash(fold("\n".join(map(" ".join, one.texts)))),
            one.label,
            labels.labels_in(rows.labels, row),
        )
        for row, one in enumerate(examples)
    ]
    samples = [
        {
            "where": item.where,
            "inputs": " | ".join(cut(" ".join(vocabulary.as_seen(text))) for text in one.texts),
            "target": one.label,
        }
        for item, one in zip(items[:NUM_SHOWN], examples, strict=False)
    ]
    survey = Survey(len(every), items, len(items) == len(every), samples, known_labels=labels.names)
    texts = [(item.where, text) for item, one in zip(items, examples, strict=True) for text in one.texts]
    survey.figures = token_figures(split, texts, vocabulary)
    too_long = [item.where for item, one in zip(items, examples, strict=True) if one.num_cut]
    check_cut(split, survey, too_long, f"lose all after {encoder.max_length} tokens", raising(encoder))
    for place, name in enumerate(columns):
        if empty := [item.where for item, one in zip(items, examples, strict=True) if not one.texts[place]]:
            survey.missing[name] = empty
    return survey
