"""Importing this package registers the built-in tasks."""

from trainkit.data.tasks import (
    dataset,
    image_classification,
    language_modeling,
    sequence_labeling,
    tabular,
    text_classification,
)
