"""The survey of sources with their targets."""

from trainkit.data.columns.text.survey import check_cut, raising
from trainkit.data.encoder import EncodesPairs
from trainkit.data.readers.shards import where
from trainkit.data.splits.files import FileSplits
from trainkit.data.survey.findings import percent
from trainkit.data.survey.survey import NUM_SHOWN, Item, Split, Survey, length_figures, picked
from trainkit.errors import cut
from trainkit.tasks.text_to_text.samples import Row

_MOST_UNKNOWN = 0.05


def survey_pairs(split: Split, files: FileSplits[Row], encoder: EncodesPairs) -> Survey:
    """Another target for the same source is one more reference, and no conflict."""
    path, every = files.path(split.name), files.samples(split.name)
    rows, samples = zip(*((every[index], split.dataset[index]) for index in picked(len(every))), strict=True)
    items = [Item(where(path, row.line), row.source, row.target) for row in rows]
    shown = []
    for item, sample in zip(items[:NUM_SHOWN], samples, strict=False):
        source, target = map(cut, encoder.as_seen(sample.source, sample.target))
        shown.append({"where": item.where, "inputs": source, "target": target})
    survey = Survey(len(every), items, len(items) == len(every), shown, has_many_answers=True)
    survey.figures["lengths"] = length_figures([len(sample.source) for sample in samples])
    survey.figures["target_lengths"] = length_figures([len(sample.target) for sample in samples])
    unknown = [one.source.count(encoder.unknown) + one.target.count(encoder.unknown) for one in samples]
    survey.figures["unknown_tokens"] = share = sum(unknown) / sum(len(one.source) + len(one.target) for one in samples)
    lost = [item.where for item, one in zip(items, samples, strict=True) if encoder.unknown in one.target]
    if len(lost) > _MOST_UNKNOWN * len(items) or share > _MOST_UNKNOWN:
        split.report.warn(
            "unknown_tokens",
            f"{percent(share)} of the tokens in {split.name} are unknown,"
            f" and {survey.out_of(len(lost))} have a target that the model cannot write",
            "Set data.source_tokens and data.target_tokens to characters, or name a model that knows these tokens.",
            (lost or [item.where for item, count in zip(items, unknown, strict=True) if count])[0],
        )
    too_long = [item.where for item, sample in zip(items, samples, strict=True) if sample.is_cut]
    check_cut(split, survey, too_long, f"lose all after {encoder.max_length} tokens of a side", raising(encoder))
    return survey
