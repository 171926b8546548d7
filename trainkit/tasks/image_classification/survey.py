"""The survey of labelled images."""

from pathlib import Path

from trainkit.data.labels.targets import Targets
from trainkit.data.survey.samples import described
from trainkit.data.survey.survey import MOST_SAMPLES, NUM_SHOWN, Item, Split, Survey, digest, picked
from trainkit.tasks.image_classification.rows import ImageRows

_MOST_DECODED_AGAIN = 2000


def survey_images(split: Split, rows: ImageRows, labels: Targets) -> Survey:
    """Images are compared by their pixels, once resized and before they are shifted or mirrored."""
    images = split.dataset.images
    indices = picked(len(rows), MOST_SAMPLES if images.is_in_memory else _MOST_DECODED_AGAIN)
    items = []
    for index in indices:
        source, cells = rows.sources[index], rows.labels
        where = str(source) if isinstance(source, Path) else f"{cells.path}:{rows.lines[index]}"
        pixels = digest(images[index].tobytes())
        items.append(Item(where, pixels, labels.shown(cells, index), labels.labels_in(cells, index)))
    samples = [
        {"where": item.where, "inputs": described(split.dataset[index][0]), "target": item.target}
        for item, index in zip(items[:NUM_SHOWN], indices, strict=False)
    ]
    return Survey(len(rows), items, len(items) == len(rows), samples, known_labels=labels.names)
