"""A copy of a traced graph with weights of 8 bits, and what that costs on dev."""

import inspect
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import Tensor, nn

from trainkit.inference.trained import Trained
from trainkit.workflows.export.graph import quiet
from trainkit.workflows.export.output import Rows
from trainkit.workflows.export.raw.answers import Heads
from trainkit.workflows.export.raw.nodes import Nodes
from trainkit.workflows.export.verify import session_for

_OPERATORS = ["MatMul", "Gather", "LSTM", "Conv"]
_SMALLEST = 4096  # numbers; a smaller weight saves little, and may be a table of thresholds


def write_int8(traced: Path, file: Path) -> None:
    model = onnx.load(traced)
    del model.graph.value_info[:]  # the quantizer transposes weights, and would leave their shapes as they were
    large = {one.name for one in model.graph.initializer if torch.Size(one.dims).numel() >= _SMALLEST}
    on_the_left = {node.input[0] for node in model.graph.node if node.op_type == "MatMul"}
    _store_in_int8(model.graph, large & on_the_left)
    with quiet():
        quantize_dynamic(
            model,
            file,
            _OPERATORS,
            weight_type=QuantType.QUInt8,
            nodes_to_exclude=[node.name for node in model.graph.node if large.isdisjoint(node.input)],
        )


def _store_in_int8(graph: Any, names: set[str]) -> None:
    """With a scale for each row. For weights that the quantizer passes over: they are floats again once loaded."""
    add = Nodes("int8")
    for stored in [one for one in graph.initializer if one.name in names]:
        weight = onnx.numpy_helper.to_array(stored)
        scale = np.abs(weight).max(-1, keepdims=True).clip(1e-30) / 127
        add("Mul", add.cast((weight / scale).round().astype(np.int8), weight.dtype), scale, name=stored.name)
        graph.initializer.remove(stored)
    for node in reversed(add.nodes):
        graph.node.insert(0, node)


def scores_of(file: Path, trained: Trained, heads: Heads, original: dict[str, Any]) -> Rows:
    """Scores dev as `eval` does, with the graph's outputs in place of the model's."""
    session = session_for(file)

    def replace(model: nn.Module, args: Any, kwargs: Any, output: Any) -> Any:
        given = inspect.signature(model.forward).bind(*args, **kwargs).arguments
        arrays = session.run(None, {end.name: given[end.name].contiguous().numpy() for end in session.get_inputs()})
        found = list(map(torch.as_tensor, arrays))
        if isinstance(output, Tensor):
            return found[0].reshape(output.shape)
        if len(found) < len(output):  # the columns are side by side
            found = list(found[0].split([head.size for head in heads.values()], 1))
        return {key: new.reshape(old.shape) for (key, old), new in zip(output.items(), found, strict=True)}

    with trained.model.register_forward_hook(replace, with_kwargs=True):
        scores = trained.evaluate()["metrics"]
    return [
        (f"dev {name}", f"{value:.4f}, and {scores[name]:.4f} in int8")
        for name, value in original.items()
        if value is not None and scores[name] is not None
    ]
