"""Importing this package registers the built-in models."""

from trainkit.models import bilstm_crf, esim, gpt, image_networks, mlp, tabular_mlp, text_cnn  # noqa: F401
