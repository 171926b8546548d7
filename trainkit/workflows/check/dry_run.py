"""Builds all that training would, and hands it to the checks of the data and of the model."""

from contextlib import suppress
from typing import Any

from trainkit.assembly.assemble import build_trainer, fitted_task, located
from trainkit.assembly.checking.experiment import check_config
from trainkit.assembly.spec import Experiment
from trainkit.config.node import Node
from trainkit.data.survey.findings import Findings
from trainkit.engine.batches.data_loaders import dataset_of
from trainkit.engine.devices.randomness import isolated
from trainkit.engine.storage.run_folder import RunFolder
from trainkit.errors import InputError
from trainkit.files.writing import without_nan
from trainkit.notes import silenced
from trainkit.training.trainer import Trainer
from trainkit.workflows.check.data import check_data
from trainkit.workflows.check.model import check_model


def dry_run(root: Node, report: Findings) -> None:
    """The data is looked at even where the model cannot be built."""
    task, trainer, datasets = None, None, None
    with isolated("check"):
        with report.stopping("cannot_start"), located(root):
            experiment = check_config(root, trust_code=False)
            _check_folder(experiment, report)
            task = fitted_task(experiment)
            trainer = build_trainer(experiment, None, task)
        if task is None:
            return
        with silenced(), suppress(Exception):  # the one that kept the Trainer from being built
            datasets = _datasets_of(trainer, task.splits) if trainer else {s: task.dataset(s) for s in task.splits}
        datasets = datasets and {split: dataset_of(data) for split, data in datasets.items()}
        surveys = check_data(experiment, task, datasets, report) if datasets else {}
        if trainer:
            check_model(trainer, root, surveys, report)
    report.data, report.model = without_nan([report.data, report.model])


def _datasets_of(trainer: Trainer, splits: list[str]) -> dict[str, Any]:
    tests = [split for split in splits if split not in ("train", "dev")]
    held = {"train": trainer.train_set, "dev": trainer.dev_set}
    held |= {"test": trainer.test_set} if tests == ["test"] else trainer.test_set or {}
    return {split: held[split] for split in splits}


def _check_folder(experiment: Experiment, report: Findings) -> None:
    if not (out := experiment.option("out")):
        return
    with report.stopping("cannot_start"), located(experiment.root):
        if not (nearest := next(path for path in (out, *out.parents) if path.exists())).is_dir():
            raise InputError(f"{nearest} is a file; pick a folder", "trainer.out")
        RunFolder(out).check_contents(experiment.option("best_name"), may_hold_run=True)
        if RunFolder(out).holds_run():
            fix = "Train with --resume or --overwrite, or set another trainer.out."
            report.warn("folder_in_use", f"{out} already holds a run", fix)
