"""What runs between steps. Importing this package registers the extensions and writers that a config can name."""

from trainkit.training.extensions import (
    early_stopping,  # noqa: F401
    ema,  # noqa: F401
    keep,  # noqa: F401
    layer_stats,  # noqa: F401
    schedule,  # noqa: F401
)
from trainkit.training.extensions.logging import trackers  # noqa: F401
