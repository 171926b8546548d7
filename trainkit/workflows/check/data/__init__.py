"""The checks of the data. A module for each family of tasks surveys a split, and the rest is common to all."""

from collections.abc import Callable
from functools import partial
from typing import Any

from trainkit.assembly.experiment import Experiment
from trainkit.data.survey.findings import Findings
from trainkit.data.survey.survey import Split, Survey
from trainkit.errors import counted
from trainkit.tasks.image_classification.task import ImageClassification
from trainkit.tasks.language_modeling.task import LanguageModeling
from trainkit.tasks.sequence_labeling.task import SequenceLabeling
from trainkit.tasks.tabular.task import Tabular
from trainkit.tasks.text_classification.base import TextTask
from trainkit.workflows.check.data.any_dataset import survey_dataset
from trainkit.workflows.check.data.images import survey_images
from trainkit.workflows.check.data.labels import check_balance, check_unseen
from trainkit.workflows.check.data.repeats import check_duplicates, check_overlap
from trainkit.workflows.check.data.tables import check_columns, survey_table
from trainkit.workflows.check.data.texts import survey_language, survey_sentences, survey_texts

_FEWEST_SAMPLES = 20
_FAMILIES: dict[type, Callable[[Any, Split], Survey]] = {
    TextTask: survey_texts,
    SequenceLabeling: survey_sentences,
    LanguageModeling: survey_language,
    Tabular: survey_table,
    ImageClassification: survey_images,
}


def check_data(experiment: Experiment, task: Any, datasets: dict[str, Any], report: Findings) -> dict[str, Survey]:
    of_any = partial(survey_dataset, losses=[spec.type for spec in experiment.all("loss")])
    survey_of = next((survey for kind, survey in _FAMILIES.items() if isinstance(task, kind)), of_any)
    surveys: dict[str, Survey] = {}
    for name, dataset in datasets.items():
        with report.attempting(f"the {name} split"):
            surveys[name] = survey_of(task, Split(name, dataset, report))
    if "dev" not in datasets:
        fix = "Hold some out with data.dev=0.1."
        report.warn("no_dev", "there is no dev data, so nothing shows overfitting or picks the best weights", fix)
    if (train := surveys.get("train")) is None:
        return surveys

    report.data = {"splits": {}, "samples": train.shown}
    check_balance(train, report, has_sampler=experiment["data"].extras["sampler"].value is not None)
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
