"""Importing this package registers the built-in metrics."""

from trainkit.metrics import classes, errors, spans  # noqa: F401
