"""Turns a model's plain scores into what its heads read: scaled, calibrated, and with several columns split."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from trainkit.engine.batches.batch import map_tensors
from trainkit.engine.scoring.members import Members
from trainkit.engine.scoring.shapes import describe
from trainkit.errors import InputError
from trainkit.heads.classes import ClassHead
from trainkit.heads.columns import ColumnsHead, LabelHead, labeled_in
from trainkit.heads.head import Head, logits_of
from trainkit.heads.numbers import NumberHead
from trainkit.heads.quantiles import QuantileHead
from trainkit.heads.sets import SetHead


class HeadReadout:
    """The engine's `Readout` for the heads of label columns. A single head is under the name ""."""

    def __init__(self, head: LabelHead | ColumnsHead) -> None:
        self.heads: Mapping[str, LabelHead] = head.heads if isinstance(head, ColumnsHead) else {"": head}
        self.has_columns = isinstance(head, ColumnsHead)
        self.deciding = {name: one for name, one in self.heads.items() if not isinstance(one, NumberHead)}

    @classmethod
    def of(cls, head: Head | None) -> "HeadReadout | None":
        """None where the model's output is read as it is."""
        if isinstance(head, ClassHead):
            return cls(head) if head.decisions.asked.threshold or head.decisions.asked.calibrate else None
        if isinstance(head, NumberHead):
            return None if head.mean is None else cls(head)
        return cls(head) if isinstance(head, SetHead | ColumnsHead) else None

    @property
    def needs_dev(self) -> bool:
        return any(head.decisions.asked.needs_dev for head in self.deciding.values())

    @property
    def is_fitted(self) -> bool:
        return all(head.decisions.is_fitted for head in self.deciding.values())

    def __call__(self, model: nn.Module, inputs: Any, output: Any) -> Any:
        if type(output) is Members:
            scores = logits_of(output.outputs)
            read = self(model, inputs, scores.flatten(0, 1))
            return Members(map_tensors(lambda tensor: tensor.unflatten(0, scores.shape[:2]), read))
        read = self.read(logits_of(output), calibrated=not model.training)
        others = {key: it for key, it in output.items() if key != "logits"} if isinstance(output, Mapping) else {}
        if self.has_columns:
            return others | read
        if isinstance(head := self.heads[""], QuantileHead):
            return others | head.as_output(read[""])
        return others | {"logits": read[""]} if others else read[""]

    def read(self, scores: Tensor, calibrated: bool) -> dict[str, Tensor]:
        sizes = [head.size for head in self.heads.values()]
        scores = scores[:, None] if scores.dim() == 1 else scores
        if scores.dim() != 2 or scores.shape[1] != sum(sizes):
            problem = f"its output is {describe(scores)}, and the labels need (batch, {sum(sizes)})"
            raise InputError(key="model", problem=problem, fix="give it a parameter num_classes, and as many outputs")
        read = {}
        for (name, head), part in zip(self.heads.items(), scores.split(sizes, 1), strict=True):
            read[name] = head.scaled(part)
            if calibrated and name in self.deciding:
                read[name] = self.deciding[name].decisions.calibrated(read[name])
        return read

    def line(self) -> tuple[Tensor, Tensor]:
        """The factor and the summand that `read` applies to each score."""
        size = sum(head.size for head in self.heads.values())
        probes = torch.tensor([[0.0], [1024.0]]).expand(2, size)  # far apart, so that a large summand rounds little
        start, end = torch.cat([part.reshape(2, -1) for part in self.read(probes, True).values()], 1)
        return (end - start) / 1024, start

    def reset(self) -> None:
        for head in self.deciding.values():
            head.decisions.reset()

    def fit(self, batches: list[tuple[Any, Any]]) -> None:
        for name, head in self.deciding.items():
            pairs = [labeled_in(name, *one) if self.has_columns else (logits_of(one[0]), one[1]) for one in batches]
            scores, target = (torch.cat(side) for side in zip(*pairs, strict=True))
            head.fit(scores.float(), target)

    def thresholds(self) -> dict[str, Any]:
        """By label, or with several columns by column and label."""
        found = {name: values for name, head in self.deciding.items() if (values := head.decisions.thresholds())}
        return dict(found if self.has_columns else found.get("", {}))

    def remarks(self) -> list[str]:
        return [
            f"{name}: {remark}" if name else remark
            for name, head in self.deciding.items()
            for remark in head.decisions.remarks()
        ]

    def state_dict(self) -> dict[str, Any]:
        return {name: head.decisions.state_dict() for name, head in self.deciding.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, head in self.deciding.items():
            head.decisions.load_state_dict(state.get(name, {}))
