"""Surveys of texts with a label, of tagged sentences, and of plain text."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from trainkit.data.columns.text.vocabulary import Vocabulary
from trainkit.data.encoder import EncodesLanguage, EncodesTexts, KnownTokens
from trainkit.data.survey.findings import percent
from trainkit.data.survey.survey import NUM_SHOWN, Item, Split, Survey, length_figures, picked
from trainkit.errors import counted, cut, listed, shown
from trainkit.tasks.language_modeling.task import LanguageModeling
from trainkit.tasks.sequence_labeling.task import SequenceLabeling
from trainkit.tasks.text_classification.base import TextTask

_MOST_UNKNOWN_TOKENS, _MOST_UNKNOWN_CHARACTERS = 0.3, 0.01
_SHORTEST_LINE = 30  # shorter ones, such as headings, repeat in any text


def survey_texts(task: TextTask, split: Split) -> Survey:
    path, every, vocabulary = task.files.path(split.name), task.files.samples(split.name), task.encoder.vocabulary
    examples = [every[index] for index in picked(len(every))]
    fold = str.casefold if vocabulary.lowercase else str
    items = [
        Item(f"{path}:{one.line}", hash(fold("\n".join(map(" ".join, one.texts)))), one.label, [one.label])
        for one in examples
    ]
    samples = [
        {
            "where": item.where,
            "inputs": " | ".join(cut(" ".join(vocabulary.as_seen(text))) for text in one.texts),
            "target": one.label,
        }
        for item, one in zip(items[:NUM_SHOWN], examples, strict=False)
    ]
    survey = Survey(len(every), items, len(items) == len(every), samples, known_labels=task.labels.names)
    texts = [(item.where, text) for item, one in zip(items, examples, strict=True) for text in one.texts]
    survey.figures = _token_figures(split, texts, vocabulary)
    too_long = [item.where for item, one in zip(items, examples, strict=True) if one.num_cut]
    _check_cut(split, survey, too_long, f"lose all after {task.encoder.max_length} tokens", _raising(task.encoder))
    for place, name in enumerate(task.texts.values()):
        if empty := [item.where for item, one in zip(items, examples, strict=True) if not one.texts[place]]:
            survey.missing[name] = empty
    return survey


def survey_sentences(task: SequenceLabeling, split: Split) -> Survey:
    path, every, vocabulary = task.files.path(split.name), task.files.samples(split.name), task.encoder.vocabulary
    sentences = [every[index] for index in picked(len(every))]
    items = [
        Item(f"{path}:{one.line}", hash(tuple(map(tuple, one.columns))), hash(tuple(one.tags)), one.tags)
        for one in sentences
    ]
    texts = [(item.where, task.encoder.tokens_of(one.columns[0])) for item, one in zip(items, sentences, strict=True)]
    samples = [
        {"where": where, "inputs": cut(" ".join(vocabulary.as_seen(tokens))), "target": cut(" ".join(one.tags))}
        for (where, tokens), one in zip(texts[:NUM_SHOWN], sentences, strict=False)
    ]
    survey = Survey(len(every), items, len(items) == len(every), samples, known_labels=task.tagset.tags)
    survey.unit = "sentence"
    survey.figures = _token_figures(split, texts, vocabulary)
    if split.name == "train":
        too_long = [item.where for item in items if len(item.labels) > task.max_length]
        _check_cut(
            split, survey, too_long, f"go into pieces of at most {task.max_length} tokens", "Raise data.max_length"
        )
    if scheme := task.tagset.scheme:
        pairs = {pair for one in sentences for pair in pairwise(["O", *one.tags, "O"])}
        forbidden = {pair for pair in pairs if not scheme.allows(*pair)}
        slips = [
            (one, place)
            for one in (sentences if forbidden else ())
            for place, pair in enumerate(pairwise(["O", *one.tags, "O"]))
            if pair in forbidden
        ]
        survey.figures["invalid_tags"] = len(slips)
        for one, place in slips[:1]:
            before, after = ["the sentence's start", *map(shown, one.tags), "the sentence's end"][place : place + 2]
            split.report.warn(
                "invalid_tags",
                f"{split.name} has {counted(len(slips), 'invalid tag sequence')} for the scheme that most of train"
                f" uses; here {after} follows {before}",
                "Correct the tags: a tagger that keeps to the scheme never predicts them.",
                f"{path}:{one.line_of(min(place, len(one.tags) - 1))}",
            )
    return survey


def survey_language(task: LanguageModeling, split: Split) -> Survey:
    return (_survey_pairs if task.has_pairs else _survey_stream)(task, split)


def _survey_pairs(task: LanguageModeling, split: Split) -> Survey:
    """A prompt may well have several good responses, so only whole pairs are compared."""
    path, every, encoded = task.files.path(split.name), task.files.samples(split.name), split.dataset.encoded
    items = [Item(f"{path}:{every[index].line}", hash(every[index][1:]), None) for index in picked(len(every))]
    samples = [
        {"where": f"{path}:{one.line}", "inputs": cut(repr(one.prompt)), "target": cut(repr(one.response))}
        for one in every[:NUM_SHOWN]
    ]
    figures = {"lengths": length_figures([len(prompt) + len(response) for prompt, response in encoded])}
    survey = Survey(len(every), items, len(items) == len(every), samples, figures)
    too_long = [f"{path}:{line}" for line in split.dataset.cut_lines]
    effect = f"keep {task.encoder.max_length} {task.encoder.unit}s"
    _check_cut(split, survey, too_long, effect, _raising(task.encoder, "data.context_length"))
    return survey


def _survey_stream(task: LanguageModeling, split: Split) -> Survey:
    """Windows start anywhere, so it is lines that are compared."""
    path, (passage,) = task.files.path(split.name), task.files.samples(split.name)
    lines = [pair for pair in enumerate(passage.text.split("\n"), passage.line) if len(pair[1]) >= _SHORTEST_LINE]
    items = [Item(f"{path}:{lines[index][0]}", hash(lines[index][1]), None) for index in picked(len(lines))]
    if not items:
        split.report.skip(f"repeats in {split.name}", f"it has no line of {_SHORTEST_LINE} characters or more")
    size = task.encoder.max_length
    samples = [
        {
            "where": f"{path}:{passage.line_of(start)}",
            "inputs": cut(repr(passage.text[start : start + size])),
            "target": f"each next {task.encoder.unit}",
        }
        for start in range(0, len(passage.text), size)[:NUM_SHOWN]
    ]
    unknown = task.encoder.unknown(passage.text)
    share = unknown.total() / len(passage.text)
    if share > _MOST_UNKNOWN_CHARACTERS:
        split.report.warn(
            "unknown_tokens",
            f"{percent(share)} of the characters in {split.name} are unknown: {listed(map(shown, sorted(unknown)))}",
            "Check that the splits have the same language and data.encoding.",
            f"{path}:{passage.line_of(min(map(passage.text.index, unknown)))}",
        )
    figures = {"characters": len(passage.text), "unknown_tokens": share}
    is_whole = len(items) == len(lines)
    return Survey(len(split.dataset), items, is_whole, samples, figures, unit="long line", natural_repeats=0.05)


def _token_figures(split: Split, texts: Sequence[tuple[str, Sequence[str]]], vocabulary: KnownTokens) -> dict[str, Any]:
    counts = Counter(token for _, text in texts for token in text)
    unknown = Counter({token: count for token, count in counts.items() if vocabulary.is_unknown(token)})
    share = unknown.total() / max(counts.total(), 1)
    if share > _MOST_UNKNOWN_TOKENS:
        commonest = listed(shown(token) for token, _ in unknown.most_common(4))
        fix = "Lower data.min_count, raise data.max_vocab_size or add data.vectors"
        fix = fix if isinstance(vocabulary, Vocabulary) else "Name a model that knows this language"
        split.report.warn(
            "unknown_tokens",
            f"{percent(share)} of the tokens in {split.name} are unknown, such as {commonest}",
            f"{fix}; and check that the splits have the same language and encoding.",
            next(where for where, text in texts if not unknown.keys().isdisjoint(text)),
        )
    return {"lengths": length_figures([len(text) for _, text in texts]), "unknown_tokens": share}


def _raising(encoder: EncodesTexts | EncodesLanguage, key: str = "data.max_length") -> str:
    return "Name a model that takes longer texts" if encoder.is_at_model_limit else f"Raise {key}"


def _check_cut(split: Split, survey: Survey, places: list[str], effect: str, fix: str) -> None:
    survey.figures["truncated"] = len(places)
    if places:
        message = f"{survey.out_of(len(places))} in {split.name} are truncated: they {effect}"
        split.report.warn("truncated", message, f"{fix} if the rest matters.", places[0])
