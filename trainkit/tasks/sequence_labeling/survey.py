"""The survey of tagged sentences."""

from itertools import pairwise

from trainkit.data.columns.text.survey import check_cut, token_figures
from trainkit.data.encoder import EncodesWords
from trainkit.data.readers.shards import where
from trainkit.data.splits.files import FileSplits
from trainkit.data.survey.survey import NUM_SHOWN, Item, Split, Survey, picked
from trainkit.errors import counted, cut, shown
from trainkit.tasks.sequence_labeling.offsets import TRIMMED
from trainkit.tasks.sequence_labeling.renaming import advice_for_spans
from trainkit.tasks.sequence_labeling.tags import Tagged, Tagset


def survey_sentences(
    split: Split, files: FileSplits[Tagged], encoder: EncodesWords, tagset: Tagset, max_length: int
) -> Survey:
    path, every, vocabulary = files.path(split.name), files.samples(split.name), encoder.vocabulary
    sentences = [every[index] for index in picked(len(every))]
    items = [
        Item(where(path, one.line), hash(tuple(map(tuple, one.columns))), hash(tuple(one.tags)), one.tags)
        for one in sentences
    ]
    texts = [(item.where, encoder.tokens_of(one.columns[0])) for item, one in zip(items, sentences, strict=True)]
    samples = [
        {"where": where, "inputs": cut(" ".join(vocabulary.as_seen(tokens))), "target": cut(" ".join(one.tags))}
        for (where, tokens), one in zip(texts[:NUM_SHOWN], sentences, strict=False)
    ]
    survey = Survey(len(every), items, len(items) == len(every), samples, known_labels=tagset.tags)
    survey.unit = "sentence"
    survey.figures = token_figures(split, texts, vocabulary)
    if split.name == "train":
        too_long = [item.where for item in items if len(item.labels) > max_length]
        check_cut(split, survey, too_long, f"go into pieces of at most {max_length} tokens", "Raise data.max_length")
        if not tagset.scheme and (advice := advice_for_spans(survey.labels)):
            split.report.warn("no_spans", advice, "Rename the tags if they mark spans.", str(path))
    if changes := [(one.line, change) for one in sentences for change in one.changes if change.what != TRIMMED]:
        survey.figures["changed_spans"] = len(changes)
        line, first = changes[0]
        split.report.warn(
            "changed_spans",
            f"{split.name} has {counted(len(changes), 'span')} that tags of whole tokens cannot give back;"
            f" here is one {first.what}: {first.example}",
            "Correct their offsets, or put a space into the text where a span ends inside a word.",
            where(path, line),
        )
    if scheme := tagset.scheme:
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
                where(path, one.line_of(min(place, len(one.tags) - 1))),
            )
    return survey
