"""From a record to a sample of the user's dataset. One of its own samples shows the form that they have."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trainkit.data.columns.unlabeled import where_is
from trainkit.engine.batches.batch import TargetKey, split_target
from trainkit.engine.protocols import field_names
from trainkit.errors import InputError, listed, shown

INPUTS = "inputs"


@dataclass(frozen=True)
class SampleForm:
    example: Any
    target: TargetKey
    sizes_vary: bool  # as they may where a function of the user's joins the samples

    def sample_of(self, record: Mapping[str, Any]) -> Any:
        """It keeps the example's target, so that it collates like any other."""
        inputs = split_target(self.example, self.target).inputs
        try:
            given = self._like(inputs, record if isinstance(inputs, Mapping) else _field(record, INPUTS), INPUTS)
        except ValueError as error:
            raise InputError(f"{where_is(record)}: {error}") from None
        if isinstance(self.example, Mapping):
            return {**self.example, **given}
        if self.target is None or not isinstance(self.example, list | tuple):
            return given
        parts = list(given) if len(self.example) > 2 else [given]
        if isinstance(self.target, int) and len(self.example) > 1:
            parts.insert(self.target % len(self.example), self.example[self.target])
        return _sequence_like(self.example, parts)

    def _like(self, example: Any, value: Any, name: str) -> Any:
        if isinstance(value, str) and not isinstance(example, str):  # a cell of a table
            try:
                value = json.loads(value)
            except (ValueError, RecursionError):
                raise ValueError(f"{name!r} is {shown(value)}; write numbers as in JSON, such as [0.5, 2]") from None
        if isinstance(example, Mapping):
            return {key: self._like(part, _field(value, key), key) for key, part in example.items()}
        if isinstance(example, tuple):
            if not isinstance(value, list | tuple) or len(value) != len(example):
                raise ValueError(f"{name!r} is {shown(value)}; it needs a list of {len(example)} parts")
            return _sequence_like(example, [self._like(*pair, name) for pair in zip(example, value, strict=True)])
        if isinstance(example, Tensor):
            return self._tensor_like(example, value, name)
        if isinstance(example, np.ndarray | np.number):
            return self._tensor_like(torch.as_tensor(example), value, name).numpy()
        if isinstance(example, int | float):
            return type(example)(self._tensor_like(torch.as_tensor(np.asarray(example)), value, name).item())
        return value

    def _tensor_like(self, example: Tensor, value: Any, name: str) -> Tensor:
        try:
            given = value if isinstance(value, Tensor) else torch.as_tensor(np.array(value))
        except (TypeError, ValueError, RuntimeError):
            raise ValueError(f"{name!r} is {shown(value)}; it needs numbers, in lists of equal length") from None
        if given.shape != example.shape and not (self.sizes_vary and given.dim() == example.dim()):
            shapes = f"{tuple(given.shape)}, and in the dataset {tuple(example.shape)}"
            raise ValueError(f"{name!r} has the shape {shapes}; give one sample a record")
        converted = given.to(example.dtype)
        if not example.is_floating_point() and not bool((converted == given).all()):
            raise ValueError(f"{name!r} is {shown(value)}; it needs whole numbers that fit {example.dtype}")
        return converted


def _field(record: Any, name: str) -> Any:
    if not isinstance(record, Mapping) or record.get(name) is None:
        found = f", only {listed(map(shown, record))}" if isinstance(record, Mapping) and name not in record else ""
        raise ValueError(f"found no {name!r}{found}; give there what the dataset gives the model")
    return record[name]


def _sequence_like(example: Any, parts: list[Any]) -> Any:
    return type(example)(*parts) if field_names(example) else type(example)(parts)
