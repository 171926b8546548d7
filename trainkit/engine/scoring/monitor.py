"""The dev score that picks the best model, and that early stopping and a plateau scheduler follow."""

from collections.abc import Collection

from trainkit.engine.options import Watch
from trainkit.engine.scoring.metrics import Scoring
from trainkit.engine.scoring.objective import LOSS
from trainkit.errors import InputError, listed


def monitored_key(monitor: str | Watch | None, metric_names: list[str]) -> str:
    key = monitor.key if isinstance(monitor, Watch) else monitor or [*metric_names, LOSS][0]
    return key.removeprefix("dev/")


def unknown_monitor(key: str, valid: Collection[str]) -> InputError:
    return InputError(f"{key!r} is not a dev score; choose from {listed(valid, 24)}", "trainer.monitor")


def with_direction(monitor: str | Watch | None, key: str, scoring: Scoring, terms: Collection[str]) -> Watch:
    if isinstance(monitor, Watch):
        return Watch(key, monitor.mode)
    directions = {part.name: getattr(part.component, "higher_is_better", None) for part in scoring.given}
    higher = directions.get(key, directions.get(key.partition("/")[0], False if key in terms else None))
    if higher is None:
        fix = f"write {{key: {key}, mode: max}} or min"
        raise InputError(f"it is unknown whether higher is better for {key}; {fix}", "trainer.monitor")
    return Watch(key, "max" if higher else "min")
