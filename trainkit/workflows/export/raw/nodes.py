"""Builds the nodes that go before and after a traced model."""

from typing import Any

import numpy as np
from onnx import helper, numpy_helper

INNER = "trainkit/"
"""Starts the name of each value that is no input and no output, so that a column may have any name."""


class Nodes:
    """A value is its name. Any operand that is no text becomes a constant, so a float is a float64."""

    def __init__(self, part: str) -> None:
        self.prefix = f"{INNER}{part}/"
        self.nodes: list[Any] = []
        self.ends: list[Any] = []  # the graph's inputs, or its outputs

    def __call__(self, operator: str, *operands: Any, name: str | None = None, **attributes: Any) -> str:
        inputs = [
            one if isinstance(one, str) else self("Constant", value=numpy_helper.from_array(np.asarray(one)))
            for one in operands
        ]
        name = name or f"{self.prefix}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def cast(self, value: Any, dtype: Any) -> str:
        return self("Cast", value, to=_type_of(dtype))

    def stacked(self, columns: list[str]) -> str:
        """From values of (batch,) to (batch, columns)."""
        return self("Concat", *(self("Unsqueeze", column, [1]) for column in columns), axis=1)

    def add_end(self, name: str, dtype: Any, *sizes: int) -> str:
        self.ends.append(helper.make_tensor_value_info(name, _type_of(dtype), ["batch", *sizes]))
        return name


def _type_of(dtype: Any) -> Any:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
