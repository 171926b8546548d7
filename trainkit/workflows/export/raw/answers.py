"""The nodes that turn a model's scores into predictions and probabilities, as its heads do."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from trainkit.heads import ClassHead, NumberHead, SetHead
from trainkit.heads.columns import LabelHead
from trainkit.heads.quantiles import QuantileHead
from trainkit.workflows.export.explain_error import failure
from trainkit.workflows.export.output import Description
from trainkit.workflows.export.raw.nodes import INNER, Nodes

Heads = Mapping[str, LabelHead]
"""By label column. A single one is under the name ""."""


def add_answers(add: Nodes, heads: Heads, traced: Sequence[Description]) -> list[Description]:
    """From the outputs of the traced model. Says of each new output what it holds."""
    answers = []
    for (column, head), scores in zip(heads.items(), _scores(add, heads, traced), strict=True):
        for key, (value, dtype, *sizes) in _read(add, head, scores).items():
            name = add.add_end(add("Identity", value, name=f"{key}_{column}" if column else key), dtype, *sizes)
            labels = list(head.names or ()) if sizes and not isinstance(head, NumberHead) else None
            answers.append({"name": name, "holds": key, "column": column or None, "labels": labels})
    return answers


def _scores(add: Nodes, heads: Heads, traced: Sequence[Description]) -> list[str]:
    """Each head's, as (batch, size). A model gives an output for each, or all side by side."""
    shapes, sizes = {end["name"]: end["shape"] for end in traced}, [head.size for head in heads.values()]
    apart = [name for column in heads for name in (f"{column}_output", column) if name in shapes]
    if len(heads) > 1 and len(apart) == len(heads):
        return [add("Reshape", INNER + name, [-1, size]) for name, size in zip(apart, sizes, strict=True)]
    name = next((name for name in ("quantiles", "logits", "output") if name in shapes), None)
    if name is None or np.prod(shapes[name][1:]) != sum(sizes):
        raise failure("model", f"--raw needs scores of shape (batch, {sum(sizes)}), as its output or as `logits`")
    whole, ends = add("Reshape", INNER + name, [-1, sum(sizes)]), np.cumsum(sizes)
    return [add("Slice", whole, [end - size], [end], [1]) for size, end in zip(sizes, ends, strict=True)]


def _read(add: Nodes, head: LabelHead, scores: str) -> dict[str, tuple[Any, ...]]:
    """By their keys in a prediction: the values, their type, and any size beyond the batch."""
    if isinstance(head, NumberHead):
        levels = head.levels if isinstance(head, QuantileHead) else [0.5]
        places = {"prediction": levels.index(0.5)}
        places |= {f"quantile_{level:g}": place for place, level in enumerate(levels) if isinstance(head, QuantileHead)}
        numbers = add("Add", add.cast(scores, np.float64), float(head.offset))
        return {key: (add("Gather", numbers, place, axis=1), np.float64) for key, place in places.items()}
    if isinstance(head, SetHead):
        prediction: tuple[Any, ...] = add("Greater", scores, head.decisions.cuts.float().numpy()), bool, head.size
    else:
        prediction = add("Gather", np.array(head.names, object), _class_of(add, head, scores)), object
    probabilities = add("Sigmoid" if isinstance(head, SetHead) else "Softmax", scores)
    return {"prediction": prediction, "probabilities": (probabilities, np.float32, head.size)}


def _class_of(add: Nodes, head: ClassHead, scores: str) -> str:
    if head.decisions.asked.threshold is None:
        return add("ArgMax", scores, axis=1, keepdims=0)
    classes = head.positive, 1 - head.positive
    lead = add("Sub", *(add("Gather", scores, place, axis=1) for place in classes))
    return add("Where", add("Greater", lead, head.decisions.cuts.float().numpy()), *classes)
