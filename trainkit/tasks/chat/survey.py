"""The survey of dialogues."""

from collections.abc import Mapping
from typing import Any

from trainkit.data.columns.text.survey import check_cut, raising
from trainkit.data.pretrained.chat import PretrainedChatEncoder
from trainkit.data.readers.shards import where
from trainkit.data.splits.files import FileSplits
from trainkit.data.survey.survey import NUM_SHOWN, Item, Split, Survey, length_figures, picked

_MOST_SHOWN = 2000


def survey_dialogues(
    split: Split, files: FileSplits[Any], encoder: PretrainedChatEncoder, losses: Mapping[str, str]
) -> Survey:
    path, rows, encoded = files.path(split.name), files.samples(split.name), list(split.dataset)
    places = [where(path, row.line) for row in rows]
    items = [Item(places[index], hash(repr(rows[index].dialogues)), None) for index in picked(len(rows))]
    shown = [
        {
            "where": place,
            "inputs": " ".join(repr(encoder.marked(passage)[-_MOST_SHOWN:]) for passage in one.passages[:2]),
            "target": "the tokens between ⟦ and ⟧",
        }
        for place, one in zip(places[:NUM_SHOWN], encoded, strict=False)
    ]
    passages = [passage for one in encoded for passage in one.passages]
    figures: dict[str, Any] = {"lengths": length_figures([len(passage.tokens) for passage in passages])}
    figures["learnt_tokens"] = sum(len(answer) for passage in passages for answer in passage.answers)
    survey = Survey(len(rows), items, len(items) == len(rows), shown, figures)
    counts = {what: sum(loss in one.losses for one in encoded) for loss, what in losses.items()}
    effect = "lose " + " or ".join(f"{what} ({count:,})" for what, count in counts.items() if count)
    too_long = [place for place, one in zip(places, encoded, strict=True) if one.losses]
    check_cut(split, survey, too_long, effect, raising(encoder))
    return survey
