"""What the page shows of a run's predictions: classes, confusions or residuals, and the worst samples."""

import base64
import io
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from trainkit.assembly.trust import UntrustedCodeError
from trainkit.data.readers.images import pixels_of
from trainkit.data.splits.file_task import FileTask
from trainkit.errors import InputError
from trainkit.inference.per_class import Pair, per_class
from trainkit.notes import silenced
from trainkit.tasks.image_classification.task import ImageClassification
from trainkit.workflows.report.charts import Chart, residual_charts
from trainkit.workflows.report.verdicts import Verdicts, judge
from trainkit.workflows.runs import Run

_MOST_MISTAKES, _MOST_CLASSES, _MOST_IN_MATRIX, _MOST_FIELDS, _MOST_TOKENS, _MOST_PIXELS = 12, 50, 20, 12, 120, 72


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
class Matrix:
    names: list[str]
    counts: list[list[int]]  # by true class, then by predicted class


@dataclass
class Mistakes:
    why_not: str | None = None
    kind: str = ""
    split: str = ""
    file: str | None = None
    num_samples: int = 0
    num_wrong: int = 0
    num_classes: int = 0
    classes: dict[str, dict[str, Any]] = field(default_factory=dict)
    matrix: Matrix | None = None
    charts: list[Chart] = field(default_factory=list)
    worst: list[Mistake] = field(default_factory=list)


def find_mistakes(run: Run, colour: str, trust_code: bool, code_dir: Path | None) -> Mistakes:
    """Whatever goes wrong with one run, the page is still written."""
    try:
        with silenced():
            return _summarized(judge(run, trust_code, code_dir), colour)
    except UntrustedCodeError as error:
        return Mistakes(f"the checkpoint names code, which only --trust-code runs: {', '.join(error.names)}")
    except InputError as error:  # its further lines, and what follows a semicolon, advise on `eval`
        return Mistakes(_first_problem(error, run))
    except Exception as error:
        return Mistakes(f"{type(error).__name__}: {error}; `trainkit eval --debug` shows where")


def _first_problem(error: InputError, run: Run) -> str:
    """Without the run's own path, so that runs which share a fault share a note."""
    problem = str(error).partition("\n")[0].partition("; ")[0]
    return re.sub(
        rf"^{re.escape(str(run.path))}(/\S+)? ", lambda path: f"{path[1][1:] if path[1] else 'the folder'} ", problem
    )


def _summarized(verdicts: Verdicts, colour: str) -> Mistakes:
    found = Mistakes(kind=verdicts.kind, split=verdicts.split, num_samples=len(verdicts.true))
    found.num_wrong = sum(size > 0 for size in verdicts.badness)
    if verdicts.kind == "numbers":
        found.charts = residual_charts(np.array(verdicts.true), np.array(verdicts.predicted), colour)
    elif classes := per_class(verdicts.pairs)["classes"]:
        commonest = sorted(classes, key=lambda name: -classes[name]["support"])
        found.classes = {name: classes[name] for name in _in_order(commonest[:_MOST_CLASSES])}
        found.num_classes = len(classes)
        found.matrix = _matrix(verdicts.pairs, _in_order(commonest[:_MOST_IN_MATRIX]))
    worst = {
        index: Mistake(f"sample {index}", verdicts.true[index], verdicts.predicted[index], verdicts.badness[index])
        for index in verdicts.worst(_MOST_MISTAKES)
    }
    if isinstance(verdicts.task, FileTask):
        found.file = verdicts.task.files.path(verdicts.split).name
        _add_inputs(verdicts, worst)
    found.worst = list(worst.values())
    return found


def _in_order(names: list[str]) -> list[str]:
    """So that 2 comes before 10, and the confusions of neighbouring grades lie by the diagonal."""
    return sorted(names, key=lambda name: name.zfill(20) if name.isdigit() else name)


def _matrix(pairs: Counter[Pair], names: list[str]) -> Matrix:
    """After the named classes come all the rarer ones as one, and then the absence of a span."""
    places: dict[str | None, int] = {name: place for place, name in enumerate(names)} | {None: len(names) + 1}
    counts = np.zeros((len(names) + 2,) * 2, dtype=int)
    for (true, predicted), count in pairs.items():
        counts[places.get(true, len(names)), places.get(predicted, len(names))] += count
    used = np.flatnonzero(counts.sum(0) + counts.sum(1))
    return Matrix([[*names, "(rarer)", "(no span)"][place] for place in used], counts[np.ix_(used, used)].tolist())


def _add_inputs(verdicts: Verdicts, worst: dict[int, Mistake]) -> None:
    task = verdicts.task
    path, samples = task.files.path(verdicts.split), task.files.samples(verdicts.split)
    for index, mistake in worst.items():
        sample = samples[index]
        mistake.place = f"line {sample.line}"
        if verdicts.kind == "tags":
            tokens = list(zip(sample.columns[0], sample.tags, mistake.predicted, strict=False))
            first = next(place for place, tag in enumerate(mistake.true) if tag != mistake.predicted[place])
            mistake.tokens = tokens[max(0, first - _MOST_TOKENS // 2) :][:_MOST_TOKENS]
        elif isinstance(task, ImageClassification):
            is_file = isinstance(sample.source, Path)
            mistake.place = str(sample.source.relative_to(path)) if is_file else f"index {sample.line - 1}"
            mistake.image = _thumbnail(pixels_of(sample.source, task.encoder.shape))
    by_line = {samples[index].line: it for index, it in worst.items() if not (it.tokens or it.image)}
    for line, record in task.records(path) if by_line else ():
        if line in by_line:
            names = [name for name in record if name != getattr(task, "label", None)][:_MOST_FIELDS]
            by_line[line].fields = {name: record[name] for name in names}


def _thumbnail(pixels: Any) -> str:
    image, file = Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0)), io.BytesIO()
    image.thumbnail((_MOST_PIXELS, _MOST_PIXELS))
    image.save(file, "JPEG", quality=90)
    return base64.b64encode(file.getvalue()).decode()
