"""What another program needs to encode a task's inputs and to name its outputs. `docs/export.md` says how."""

from collections.abc import Callable
from typing import Any

from trainkit.data.columns.text.tokenizer import TOKEN
from trainkit.registry import is_built_in
from trainkit.tasks.image_classification.task import ImageClassification
from trainkit.tasks.language_modeling.task import LanguageModeling
from trainkit.tasks.sentence_pair.task import SentencePair
from trainkit.tasks.sequence_labeling.task import SequenceLabeling
from trainkit.tasks.tabular.task import Tabular
from trainkit.tasks.text_classification.task import TextClassification
from trainkit.workflows.export.output import Description

_DATE_PARTS = ("days", "day_of_year", "weekday", "hour")


def encoding_of(task: Any) -> Description:
    """Only the author of another task, or of a subclass, knows what its state means."""
    state = task.state_dict()
    return _ENCODINGS[type(task)](task, state) if has_known_encoding(task) else {"state": state}


def has_known_encoding(task: Any) -> bool:
    """A model may have brought an encoder of its own."""
    return type(task) in _ENCODINGS and is_built_in(task.encoder)


def _texts(task: TextClassification | SentencePair, state: Description) -> Description:
    return {
        "labels": state["labels"],
        "columns": list(task.texts.values()),
        "token_pattern": TOKEN.pattern,
        "max_length": task.encoder.max_length,
        "lowercase": task.encoder.vocabulary.lowercase,
        "num_subwords": state["num_subwords"],
        "vocabulary": state["vocabulary"],
    }


def _sentences(task: SequenceLabeling, state: Description) -> Description:
    characters, shapes, *features = state["symbols"]
    return {
        "labels": state["tags"],
        "columns": [task.roles.text, *task.roles.features],
        "token_pattern": TOKEN.pattern,
        "lowercase": task.encoder.vocabulary.lowercase,
        "characters": characters,
        "shapes": shapes,
        "features": dict(zip(task.roles.features, features, strict=True)),
        "vocabulary": state["vocabulary"],
    }


def _characters(task: LanguageModeling, state: Description) -> Description:
    start, *closing = task.encoder.prompt("")
    return {
        "columns": list(task.asked.values()),
        "context_length": task.encoder.max_length,
        "before_prompt": [start],
        "after_prompt": closing,
        "stops": task.encoder.stops,
        "characters": list(state["characters"]),
    }


def _images(task: ImageClassification, state: Description) -> Description:
    return {key: state[key] for key in ("labels", "shape", "mean", "std")}


def _rows(task: Tabular, state: Description) -> Description:
    columns = state["columns"]
    parts = [(name, None) for name in columns["numbers"]]
    dates = [(name, part) for name in columns["dates"] for part in _DATE_PARTS]
    scaling = zip([*parts, *dates], columns["center"].flatten(), columns["scale"].flatten(), strict=True)
    return {
        "labels": state["labels"] or None,
        "missing": sorted(task.encoder.missing),
        "numbers": [
            {"column": name, "part": part, "center": center, "scale": scale} for (name, part), center, scale in scaling
        ],
        "categories": [{"column": name, "values": list(known)} for name, known in columns["categories"].items()],
    }


_ENCODINGS: dict[type, Callable[[Any, Description], Description]] = {
    TextClassification: _texts,
    SentencePair: _texts,
    SequenceLabeling: _sentences,
    LanguageModeling: _characters,
    ImageClassification: _images,
    Tabular: _rows,
}
