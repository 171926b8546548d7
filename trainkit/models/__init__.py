"""Importing this package registers the built-in models."""

from trainkit.models import image_networks, mlp, text_cnn  # noqa: F401
