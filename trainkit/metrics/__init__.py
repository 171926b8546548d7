"""Importing this package registers the built-in metrics."""

from trainkit.metrics import classes, errors, perplexity, ranking, spans  # noqa: F401
