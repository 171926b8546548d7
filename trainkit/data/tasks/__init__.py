"""Importing this package registers the built-in tasks."""

from trainkit.data.tasks import dataset, image_classification, sequence_labeling, tabular, text_classification  # noqa: F401
