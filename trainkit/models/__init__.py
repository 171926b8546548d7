"""Importing this package registers the built-in models."""

from trainkit.models import mlp, pretrained  # noqa: F401
from trainkit.models.image import fast_cnn, networks  # noqa: F401
from trainkit.models.table import tabular_ensemble, tabular_mlp  # noqa: F401
from trainkit.models.text import bilstm_crf, esim, gpt, ngram_bag, seq2seq, text_bilstm, text_cnn  # noqa: F401
