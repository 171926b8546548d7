"""What runs between steps. Importing this package registers the extensions that a config can name."""

from trainkit.extensions import early_stopping, ema, keep, layer_stats, schedule  # noqa: F401
