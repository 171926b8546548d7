"""Importing this package registers the built-in models."""

from trainkit.models import mlp, text_cnn  # noqa: F401
