"""Importing this package registers the built-in tasks."""

from trainkit.data.tasks import (  # noqa: F401
    dataset,
    image_classification,
    language_modeling,
    sentence_pair,
    sequence_labeling,
    tabular,
    text_classification,
)
