"""Which input columns a run's model leans on."""

from dataclasses import dataclass

from trainkit.data.task import HasColumns, head_of
from trainkit.errors import InputError
from trainkit.inference.importance import has_labels
from trainkit.inference.trained import Trained, parts_of_trained

_MOST_COLUMNS = 100  # each costs a pass over the rows


@dataclass
class Importance:
    """Without `drops` it was not measured, and the page gives the command that does."""

    metric: str = ""
    drops: dict[str, float | None] | None = None


def importance_of(trained: Trained, split: str, is_wanted: bool) -> Importance | None:
    """None unless the task has several input columns."""
    task = parts_of_trained(trained).task
    if not (isinstance(task, HasColumns) and has_labels(head_of(task)) and task.inputs()[1:]):
        return None
    if not is_wanted or len(task.inputs()) > _MOST_COLUMNS:
        return Importance()
    try:
        result = trained.evaluate(split, importance=True)
    except InputError:  # the rest of the run is still shown, and the command says what is wrong
        return Importance()
    return Importance(result["importance_metric"], result["importance"])
