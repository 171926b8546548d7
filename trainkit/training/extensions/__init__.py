"""What runs between steps. Importing this package registers the extensions and writers that a config can name."""

from trainkit.training.extensions import early_stopping, ema, keep, layer_stats, schedule  # noqa: F401
from trainkit.training.extensions.logging import trackers  # noqa: F401
