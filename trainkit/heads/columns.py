"""Several label columns, each with a head that owns a slice of the model's outputs."""

from collections.abc import Iterator, Mapping
from typing import Any

from torch import Tensor

from trainkit.engine.batches.batch import map_tensors
from trainkit.heads.classes import ClassHead
from trainkit.heads.head import Outcome
from trainkit.heads.numbers import NumberHead
from trainkit.heads.sets import SetHead

LabelHead = ClassHead | SetHead | NumberHead


def mask_key(column: str) -> str:
    """In a target, the key that is true for the samples which have a label in this column."""
    return f"{column}/known"


class ColumnsHead:
    """Outputs and targets are dicts by column."""

    kind = "columns"

    def __init__(self, heads: Mapping[str, LabelHead]) -> None:
        self.heads = heads

    def decode(self, output: Any) -> list[dict[str, Any]]:
        rows = []
        for results in zip(*(head.decode(output[name]) for name, head in self.heads.items()), strict=True):
            row = dict[str, Any]()
            for name, result in zip(self.heads, results, strict=True):
                for key, value in result.items():
                    row.setdefault(key, {})[name] = value
            rows.append(row)
        return rows

    def outcomes(self, output: Any, target: Mapping[str, Tensor]) -> Iterator[Outcome]:
        """Classes are named `COLUMN/CLASS`, and a number's error counts in deviations of train's labels."""
        by_column = [list(head.outcomes(output[name], target[name])) for name, head in self.heads.items()]
        masks = [target[mask_key(name)].tolist() for name in self.heads]
        units = {name: head.std if isinstance(head, NumberHead) else 1.0 for name, head in self.heads.items()}
        for outcomes, are_known in zip(zip(*by_column, strict=True), zip(*masks, strict=True), strict=True):
            known = {name: one for name, one, keep in zip(self.heads, outcomes, are_known, strict=True) if keep}
            yield Outcome(
                {name: one.true for name, one in known.items()},
                {name: one.predicted for name, one in known.items()},
                sum(one.badness / units[name] for name, one in known.items()),
                [
                    (true and f"{name}/{true}", predicted and f"{name}/{predicted}")
                    for name, one in known.items()
                    for true, predicted in one.pairs
                ],
            )


def labeled_in(column: str, output: Any, target: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
    """A column's scores and targets, for the samples that have a label in it."""
    scores, labels = map_tensors(lambda tensor: tensor[target[mask_key(column)]], (output[column], target[column]))
    return scores, labels
