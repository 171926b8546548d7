"""Importing this package registers the built-in metrics."""

from trainkit.metrics import classes, errors, ranking  # noqa: F401
