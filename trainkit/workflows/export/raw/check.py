"""Compares the example program, as it was written out, with `predict` on made-up records."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta
from random import Random
from typing import Any

import numpy as np
from PIL import Image

from trainkit.data.task import Input
from trainkit.errors import RunError
from trainkit.heads import ClassHead, NumberHead, SetHead
from trainkit.inference.trained import Trained
from trainkit.notes import silenced
from trainkit.workflows.export.output import Description, Rows
from trainkit.workflows.export.raw.answers import Heads

Record = dict[str, Any]

_NUM_ROWS, _NUM_OTHERS = 200, 12
_TOLERANCE = 1e-3  # ONNX Runtime has met the model's own bound by now; this one is for how records are read
_WORDS = ["On", "3", "May,", "Ann", "asked", "why", "the", "NATO", "ferry", "was", "late?", "Müller's", "ﬁlm", "良い"]


def check(model: Any, trained: Trained, records: list[Record], heads: Heads) -> Rows:
    """`model` is the program's."""
    with silenced():
        wanted = trained.predict(records, probabilities=not all(isinstance(one, NumberHead) for one in heads.values()))
    results, largest = model.predict(records), 0.0
    for column, head in heads.items():
        found, true = _of_column(results, column), _of_column(wanted, column)
        if isinstance(head, NumberHead):
            gaps = _gaps_of_numbers(head, found, true)
        else:
            gaps = [_gap_of_labels(head, *pair) for pair in zip(found, true, strict=True)]
        if not gaps[worst := int(np.argmax(gaps))] <= _TOLERANCE:
            right = {key: true[worst][key] for key in found[worst]}
            problem = f"for {records[worst]} it gives {found[worst]}, and predict {right}"
            raise RunError(f"cannot export the model with --raw: {problem}\nNothing was written")
        largest = max(largest, gaps[worst])
    return [("checked", f"the program against predict, on {len(records)} made-up records, to within {largest:.1e}")]


def made_up_records(inputs: Sequence[Input], encoding: Description) -> list[Record]:
    random, count = Random(0), _NUM_OTHERS if inputs[0].kind in ("text", "image") else _NUM_ROWS
    return [{one.name: _made_up(one, encoding, random) for one in inputs} for _ in range(count)]


def _of_column(rows: list[Record], column: str) -> list[Record]:
    if not column:
        return rows
    return [{key: it[column] for key, it in row.items() if isinstance(it, dict) and column in it} for row in rows]


def _gaps_of_numbers(head: NumberHead, found: list[Record], true: list[Record]) -> list[float]:
    """By the size of the numbers, as float32 has no third decimal of a house's price."""
    ours, right = (np.array([[row[key] for key in found[0]] for row in rows]) for rows in (found, true))
    sizes = np.abs(right - head.offset)
    return list((np.abs(ours - right) / sizes.clip(max(float(np.median(sizes)), 1e-30))).max(1))


def _gap_of_labels(head: ClassHead | SetHead, found: Record, true: Record) -> float:
    """Of probabilities. A label that differs counts by how far it was from being chosen."""
    shares, thresholds = true["probabilities"], head.decisions.thresholds()
    gaps = [abs(found["probabilities"][label] - share) for label, share in shares.items()]
    if not isinstance(head, ClassHead):
        gaps += [abs(shares[one] - thresholds.get(one, 0.5)) for one in {*found["prediction"]} ^ {*true["prediction"]}]
    elif found["prediction"] != true["prediction"]:
        lead = shares[true["prediction"]] - shares[found["prediction"]]
        gaps += [abs(shares[label] - threshold) for label, threshold in thresholds.items()] or [lead]
    return float(np.max(gaps))


def _made_up(one: Input, encoding: Description, random: Random) -> Any:
    if one.kind == "text":
        words = [*_WORDS, *encoding.get("vocabulary", ())[:200]]
        return " ".join(random.choices(words, k=random.choice([0, 1, 5, 12, 40])))
    if one.kind == "image":
        shape = random.randint(4, 60), random.randint(4, 60), 3
        return Image.fromarray(np.frombuffer(random.randbytes(math.prod(shape)), np.uint8).reshape(shape))
    if random.random() < 0.1:
        return random.choice([None, *sorted(one.missing)])
    if one.kind == "number":
        return random.uniform(*one.range or (0, 1))
    if one.kind == "date":
        days = next(part for part in encoding["numbers"] if part["column"] == one.name)
        day = min(max(random.gauss(days["center"], days["scale"]), -300_000), 2_000_000)
        return (datetime(1970, 1, 1) + timedelta(seconds=round(day * 86_400))).isoformat()
    category = random.choice([*one.categories, "never seen"])
    return random.choice([category, category, category.title(), f" {category.upper()} "])
