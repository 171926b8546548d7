"""The checks of the data. A task may survey its own splits, and the rest is common to all."""

from functools import partial
from typing import Any

from trainkit.assembly.spec import Experiment
from trainkit.data.survey.findings import Findings
from trainkit.data.survey.survey import Split, Survey
from trainkit.data.task import Inspectable, Task
from trainkit.errors import counted
from trainkit.workflows.check.data.any_dataset import survey_dataset
from trainkit.workflows.check.data.repeats import check_duplicates, check_overlap
from trainkit.workflows.check.data.values import check_balance, check_columns, check_unseen

_FEWEST_SAMPLES = 20


def check_data(experiment: Experiment, task: Task, datasets: dict[str, Any], report: Findings) -> dict[str, Survey]:
    losses, target = [spec.type for spec in experiment.all("loss")], experiment["data"].extras["target"].value
    survey_of = task.survey if isinstance(task, Inspectable) else partial(survey_dataset, key=target, losses=losses)
    surveys: dict[str, Survey] = {}
    for name, dataset in datasets.items():
        with report.attempting(f"the {name} split"):
            surveys[name] = survey_of(Split(name, dataset, report))
    if "dev" not in datasets:
        fix = "Hold some out with data.dev=0.1."
        report.warn("no_dev", "there is no dev data, so nothing shows overfitting or picks the best weights", fix)
    if (train := surveys.get("train")) is None:
        return surveys

    report.data = {"splits": {}, "samples": train.shown}
    samplers = [experiment["data"].extras[name].value for name in ("sampler", "batch_sampler")]
    check_balance(train, report, has_sampler=any(sampler is not None for sampler in samplers))
    for place, (name, survey) in enumerate(surveys.items()):
        figures = report.data["splits"][name] = survey.summary() | check_duplicates(name, survey, report)
        if survey.size is not None and survey.size < _FEWEST_SAMPLES:
            problem = "too few to learn from" if name == "train" else "so its scores are mostly noise"
            fix = f"Check that data.{name if name in ('train', 'dev') else 'test'} is what you meant, or add samples."
            report.warn("small_split", f"{name} has only {counted(survey.size, 'sample')}, {problem}", fix)
        if name != "train":
            figures["overlap"] = check_overlap(name, survey, dict(list(surveys.items())[:place]), report)
            check_unseen(name, survey, train, report)
        check_columns(name, survey, train, report)
    return surveys
