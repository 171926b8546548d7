"""Importing this package registers the built-in models."""

from trainkit.models import (  # noqa: F401
    bilstm_crf,
    esim,
    gpt,
    image_networks,
    mlp,
    ngram_bag,
    pretrained,
    tabular_mlp,
    text_bilstm,
    text_cnn,
)
