"""`--format onnx`: the model as a graph, which is kept only if ONNX Runtime agrees with torch."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from pathlib import Path
from typing import Any

import torch
from torch import nn

from trainkit.engine.batch import Batch
from trainkit.errors import RunError, listed
from trainkit.workflows.export.blame import blaming
from trainkit.workflows.export.flat import Flat, Named
from trainkit.workflows.export.output import Description, Rows, write_description
from trainkit.workflows.export.verify import expected_outputs, verify

OPSET = 18

Axes = dict[str, dict[int, str]]
"""For each input, the names of the dimensions whose size is free."""


def write_onnx(model: nn.Module, batches: Sequence[Batch], about: Description, file: Path) -> Rows:
    from onnxscript.ir.passes.common import ClearMetadataAndDocStringPass

    flat = Flat(model, batches[0]).eval()
    examples = [flat.inputs(batch) for batch in batches]
    axes = _free_axes(examples, [batch.size for batch in batches])
    expected = expected_outputs(flat, examples)
    names = [f"{name}_output" if name in axes else name for name in expected[0]]
    with blaming(model), _quiet():
        program: Any = torch.onnx.export(
            flat,
            ([tensor.clone(memory_format=torch.contiguous_format) for tensor in examples[0].values()],),
            input_names=list(axes),
            output_names=names,
            dynamic_shapes=(list(axes.values()),),
            opset_version=OPSET,
            verbose=False,
        )
    graph = program.model.graph
    sources = {node.name: dict(node.metadata_props) for node in graph}
    ClearMetadataAndDocStringPass()(program.model)  # each node has a traceback, with the paths of this machine
    program.save(file)
    with blaming(model, sources):
        checked = verify(file, examples, expected)
    ends = {"inputs": list(map(_described, graph.inputs)), "outputs": list(map(_described, graph.outputs))}
    write_description(file, ends | about)
    rows = [
        (kind.removesuffix("s"), f"{end['name']}, {end['type']} ({listed(end['shape'])})")
        for kind in ends
        for end in ends[kind]
    ]
    return [*rows, *checked]


def _free_axes(examples: Sequence[Named], sizes: Sequence[int]) -> Axes:
    """Those that vary among the examples. Dimensions that vary together have one name."""
    layouts = {tuple((name, tensor.dim()) for name, tensor in example.items()) for example in examples}
    if len(layouts) > 1 or not examples[0]:
        raise RunError("cannot export the model's inputs: ONNX needs the same tensors in every batch; see data.collate")
    names: dict[tuple[int, ...], str] = {tuple(sizes): "batch"}
    axes: Axes = {name: {} for name in examples[0]}
    for name, free in axes.items():
        for axis, seen in enumerate(zip(*(example[name].shape for example in examples), strict=True)):
            if len(set(seen)) > 1:
                free[axis] = names.setdefault(seen, "length" if len(names) == 1 else f"length_{len(names)}")
    return axes


def _described(value: Any) -> Description:
    shape = [size if isinstance(size, int) else size.value for size in value.shape]
    return {"name": value.name, "type": str(value.dtype.numpy()), "shape": shape}


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter logs its own internals, and prints the whole graph when it fails."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(before)
