"""What the classes of train and dev mean for a run: whether it can be judged, and by which score."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from trainkit.assembly.spec import Experiment
from trainkit.data.task import HasHead, Task
from trainkit.engine.batches.batch import TargetKey, split_target
from trainkit.engine.batches.datasets import class_labels, is_indexable
from trainkit.engine.devices.randomness import isolated
from trainkit.errors import InputError, listed, shown
from trainkit.heads import ClassHead, ColumnsHead, TagHead
from trainkit.notes import note

_IMBALANCED = 0.85  # the share of the commonest class


def class_counts(dataset: Any, key: TargetKey) -> list[int] | None:
    """How many samples, or tokens, each class has. None for a stream, or where targets are no classes."""
    if not is_indexable(dataset):
        return None
    if (labels := class_labels(dataset, key)) is None:
        with isolated("labels"):
            rows = [np.asarray(split_target(dataset[index], key).target).ravel() for index in range(len(dataset))]
        if any(row.size and row.dtype.kind not in "iu" for row in rows):
            return None
        labels = torch.from_numpy(np.concatenate(rows).astype(np.int64))
    return torch.bincount(labels[labels >= 0]).tolist()


def prepare_judging(experiment: Experiment, task: Task, train: Any, dev: Any, began_with: Mapping[str, Any]) -> None:
    """Refuses dev data that can judge nothing, and picks the monitor. `began_with` is a resumed run's config."""
    settings = experiment["trainer"].settings
    monitor, head = settings["monitor"], task.head if isinstance(task, HasHead) else None

    def set_monitor(key: str) -> None:
        settings["monitor"] = replace(monitor, value=key, saved=key, is_default=False)

    if began_with:
        if monitor.is_default and isinstance(kept := began_with.get("trainer", {}).get("monitor"), str):
            set_monitor(kept)
        return
    if dev is None or experiment.option("validate") is False:
        return
    if isinstance(head, ColumnsHead) and monitor.is_default:
        set_monitor("loss")  # the one score that is about every column
    if not isinstance(head, ClassHead | TagHead):
        if head is None and monitor.is_default and (key := _monitor_for_samples(experiment, train)):
            set_monitor(key)
        return
    names = head.labels[: head.num_tags] if isinstance(head, TagHead) else head.names
    if not names or (in_dev := class_counts(dev, -1)) is None:
        return
    present = [name for name, count in zip(names, in_dev, strict=False) if count]
    if not present:
        problem = f"train has none of its labels, only {listed(map(shown, names))}, so no score would mean anything"
        raise InputError(key="data.dev", problem=problem, fix="data.label_map can rename them")
    if isinstance(head, TagHead):
        return
    if len(present) == 1:
        note(f"dev has only one class of train's, {shown(present[0])}, so its scores say nothing about the others")
    elif monitor.is_default and (key := _monitor_for(experiment, class_counts(train, -1) or [1])):
        set_monitor(key)


def _metric_names(experiment: Experiment) -> list[str]:
    return [str(spec.extras["name"].value or spec.type) for spec in experiment.all("metrics")]


def _monitor_for_samples(experiment: Experiment, train: Any) -> str | None:
    """For the user's own dataset, if its classes are at hand without loading it."""
    if _metric_names(experiment)[:1] != ["accuracy"]:
        return None
    target = experiment["data"].settings.get("target")
    with suppress(InputError):  # the target may be one that `collate` makes
        labels = class_labels(train, target.value if target else -1, may_load=False)
        if labels is not None and len(counts := labels[labels >= 0].unique(return_counts=True)[1]):
            return _monitor_for(experiment, counts.tolist())
    return None


def _monitor_for(experiment: Experiment, counts: list[int]) -> str | None:
    """The score to monitor in place of accuracy, which a model that ignores the rare classes all but wins."""
    metrics, share = _metric_names(experiment), max(counts) / sum(counts)
    if share < _IMBALANCED or metrics[:1] != ["accuracy"]:
        return None
    reason = f"{share:.0%} of train is one class, so accuracy says little"
    given = experiment.root.value.get("metrics")
    # AUROC moves even while no sample is given the rare class, and F1 does not.
    better = [name for name in ["auroc"] * (len(counts) == 2) + ["macro_f1"] if name in metrics]
    if not better or (given and not given.appends):
        note(f"{reason}; put auroc or macro_f1 first in metrics, or name it in trainer.monitor")
        return None
    note(f"{reason}; {better[0]} picks the best weights, unless trainer.monitor names another score")
    return better[0]
