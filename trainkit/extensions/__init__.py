"""What runs between steps. Importing this package registers the extensions and writers that a config can name."""

from trainkit.extensions import early_stopping, ema, keep, layer_stats, schedule, trackers  # noqa: F401
