"""Importing this package registers the built-in metrics."""

from trainkit.metrics import classes, errors, preferences, probabilities, quantiles, spans, texts  # noqa: F401
