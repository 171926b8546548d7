"""The survey of labelled images."""

from pathlib import Path
from typing import Any

from trainkit.data.columns.label import Labels
from trainkit.data.splits.files import FileSplits
from trainkit.data.survey.samples import described
from trainkit.data.survey.survey import MOST_SAMPLES, NUM_SHOWN, Item, Split, Survey, digest, picked

_MOST_DECODED_AGAIN = 2000


def survey_images(split: Split, files: FileSplits[Any], labels: Labels) -> Survey:
    """Images are compared by their pixels, once resized and before they are shifted or mirrored."""
    path, examples, images = files.path(split.name), files.samples(split.name), split.dataset.images
    indices = picked(len(examples), MOST_SAMPLES if images.is_in_memory else _MOST_DECODED_AGAIN)
    items = []
    for index in indices:
        line, source, label = examples[index]
        where = str(source) if isinstance(source, Path) else f"{path}:{line}"
        items.append(Item(where, digest(images[index].tobytes()), label, [label]))
    samples = [
        {"where": item.where, "inputs": described(split.dataset[index][0]), "target": item.target}
        for item, index in zip(items[:NUM_SHOWN], indices, strict=False)
    ]
    return Survey(len(examples), items, len(items) == len(examples), samples, known_labels=labels.names)
