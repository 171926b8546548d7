"""What the page shows of a run's predictions: classes, confusions or residuals, and the worst samples."""

import base64
import heapq
import io
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from trainkit.assembly.trust import UntrustedCodeError
from trainkit.data.readers.shards import parts_of
from trainkit.data.task import PredictsSamples, PredictsSplits, View, Viewable
from trainkit.errors import InputError, listed
from trainkit.generation.task import Example
from trainkit.heads.head import Outcome
from trainkit.inference.load import load
from trainkit.inference.outcomes import generations_of, outcomes_of
from trainkit.inference.per_class import per_class
from trainkit.inference.trained import parts_of_trained
from trainkit.notes import silenced
from trainkit.workflows.comparison.runs import Run
from trainkit.workflows.report.charts import Chart, residual_charts
from trainkit.workflows.report.classes import Classes, classes_of
from trainkit.workflows.report.importance import Importance, importance_of
from trainkit.workflows.report.probabilities import probability_charts, ranked_classes
from trainkit.workflows.report.sections import Entry

_MOST_MISTAKES, _MOST_GENERATIONS, _MOST_PIXELS = 12, 5, 72


@dataclass
class Mistake:
    place: str
    true: Any
    predicted: Any
    badness: float
    fields: dict[str, Any] = field(default_factory=dict)
    tokens: list[tuple[str, str, str]] = field(default_factory=list)  # each with its true and its predicted tag
    image: str | None = None  # a JPEG in base64


@dataclass
class Mistakes:
    why_not: str | None = None
    kind: str = ""
    split: str = ""
    predicts_split: bool = False
    file: str | None = None
    num_samples: int = 0
    num_wrong: int = 0
    classes: Classes | None = None
    areas: dict[str, tuple[float, float]] = field(default_factory=dict)  # under precision-recall and ROC, by class
    importance: Importance | None = None
    charts: list[Chart] = field(default_factory=list)
    worst: list[Mistake] = field(default_factory=list)
    generations: list[tuple[Example, str]] = field(default_factory=list)


def find_mistakes(entry: Entry, trust_code: bool, code_dir: Path | None) -> Mistakes:
    """Whatever goes wrong with one run, the page is still written."""
    try:
        with silenced():
            return _summarized(entry, trust_code, code_dir)
    except UntrustedCodeError as error:
        return Mistakes(f"the checkpoint names code, which only --trust-code runs: {', '.join(error.names)}")
    except InputError as error:  # its fix is advice on `eval`
        return Mistakes(_first_problem(error, entry.run))
    except Exception as error:
        return Mistakes(f"{type(error).__name__}: {error}; `trainkit eval --debug` shows where")


def _first_problem(error: InputError, run: Run) -> str:
    """Without the run's own path, so that runs which share a fault share a note."""
    problem = f"{error.place}: {error.problem}" if error.place else error.problem
    own_path = rf"^{re.escape(str(run.path))}(/\S+)? "
    return re.sub(own_path, lambda path: f"{path[1][1:] if path[1] else 'the folder'} ", problem)


def _summarized(entry: Entry, trust_code: bool, code_dir: Path | None) -> Mistakes:
    """On dev. A run without it may have been scored on a test split."""
    run, colour = entry.run, entry.colour
    trained = load(run.path, trust_code=trust_code, code_dir=code_dir)
    split = "dev" if trained.config["data"].get("dev") else next(iter(run.test_scores), "dev")
    task = parts_of_trained(trained).task
    predicts_split = isinstance(task, PredictsSplits | PredictsSamples)
    if generations := generations_of(trained, split, _MOST_GENERATIONS):
        return Mistakes(split=split, predicts_split=predicts_split, generations=generations)
    kind, outcomes, chances = outcomes_of(trained, split)
    wrong = {index: outcome for index, outcome in enumerate(outcomes) if outcome.badness > 0}
    found = Mistakes(
        kind=kind, split=split, predicts_split=predicts_split, num_samples=len(outcomes), num_wrong=len(wrong)
    )
    pairs = Counter(pair for outcome in outcomes for pair in outcome.pairs)
    if kind == "columns":
        found.charts = _charts_by_column(outcomes, colour)
    if kind == "numbers":
        true, predicted = np.array([outcome[:2] for outcome in outcomes]).T
        found.charts = residual_charts(true, predicted, colour)
    elif pairs:
        found.classes = classes_of(pairs, "(no span)" if kind == "tags" else "(none)", entry.is_in_full)
    for column, of_column in chances.items():
        ranked, scores = ranked_classes(of_column), per_class(pairs)["classes"]
        found.areas |= {name: (one.average_precision, one.auroc) for name, one in ranked.items()}
        found.charts += _of_column(column, probability_charts(of_column, ranked, scores))
    worst = dict(heapq.nlargest(_MOST_MISTAKES, wrong.items(), key=lambda item: item[1].badness))
    views = task.views(split, worst) if worst and isinstance(task, Viewable) else {}
    found.file = (
        listed(path.name for path in parts_of(task.places(split)[0])) if isinstance(task, PredictsSplits) else None
    )
    found.importance = importance_of(trained, split, entry.is_in_full)
    found.worst = [_shown(outcome, views.get(index) or View(f"sample {index}")) for index, outcome in worst.items()]
    return found


def _charts_by_column(outcomes: list[Outcome], colour: str) -> list[Chart]:
    """Of those that hold numbers."""
    pairs: dict[str, list[tuple[float, float]]] = {}
    for outcome in outcomes:
        for column, true in outcome.true.items():
            if isinstance(true, float):
                pairs.setdefault(column, []).append((true, outcome.predicted[column]))
    arrays = {column: np.array(found) for column, found in pairs.items()}
    charts = {column: residual_charts(both[:, 0], both[:, 1], colour) for column, both in arrays.items()}
    return [chart for column, found in charts.items() for chart in _of_column(column, found)]


def _of_column(column: str, charts: list[Chart]) -> list[Chart]:
    return [replace(chart, title=f"{column}: {chart.title}") for chart in charts] if column else charts


def _shown(outcome: Outcome, view: View) -> Mistake:
    image = None if view.pixels is None else _thumbnail(view.pixels)
    return Mistake(view.place, outcome.true, outcome.predicted, outcome.badness, view.fields, view.tokens, image)


def _thumbnail(pixels: Any) -> str:
    image, file = Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0)), io.BytesIO()
    image.thumbnail((_MOST_PIXELS, _MOST_PIXELS))
    image.save(file, "JPEG", quality=90)
    return base64.b64encode(file.getvalue()).decode()
