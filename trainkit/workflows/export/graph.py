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

from trainkit.engine.batches.batch import Batch
from trainkit.errors import listed
from trainkit.workflows.export.explain_error import explaining_errors
from trainkit.workflows.export.flat import Flat
from trainkit.workflows.export.output import Description, Rows, write_description
from trainkit.workflows.export.verify import Case, cases_for, verify

OPSET = 18

Axes = dict[str, dict[int, str]]
"""For each input, the names of the dimensions whose size is free."""


def write_onnx(model: nn.Module, batches: Sequence[Batch], about: Description, file: Path, opset: int) -> Rows:
    from onnxscript.ir.passes.common import ClearMetadataAndDocStringPass

    flat = Flat(model, batches[0]).eval()
    cases = cases_for(flat, batches)
    axes = _free_axes(cases)
    # Tracing may take a size of 1 for a fixed one.
    traced = min(cases, key=lambda case: sum(case.inputs[name].shape[axis] < 2 for name in axes for axis in axes[name]))
    names = [f"{name}_output" if name in axes else name for name in traced.outputs]
    with explaining_errors(model), quiet():
        program: Any = torch.onnx.export(
            flat,
            ([tensor.clone(memory_format=torch.contiguous_format) for tensor in traced.inputs.values()],),
            input_names=list(axes),
            output_names=names,
            dynamic_shapes=(list(axes.values()),),
            opset_version=opset,
            verbose=False,
        )
    graph = program.model.graph
    sources = {node.name: dict(node.metadata_props) for node in graph}
    ClearMetadataAndDocStringPass()(program.model)  # each node has a traceback, with the paths of this machine
    program.save(file)
    with explaining_errors(model, sources):
        checked = verify(file, cases)
    ends = {"inputs": list(map(_described, graph.inputs)), "outputs": list(map(_described, graph.outputs))}
    write_description(file, ends | about)
    return [*end_rows(ends), *checked]


def end_rows(ends: Description) -> Rows:
    return [
        (kind.removesuffix("s"), f"{end['name']}, {end['type']} ({listed(end['shape'])})")
        for kind in ("inputs", "outputs")
        for end in ends[kind]
    ]


def _free_axes(cases: Sequence[Case]) -> Axes:
    """Those that vary among the cases. Dimensions that vary together have one name."""
    names = {tuple(case.size for case in cases): "batch"}
    axes: Axes = {name: {} for name in cases[0].inputs}
    for name, free in axes.items():
        for axis, seen in enumerate(zip(*(case.inputs[name].shape for case in cases), strict=True)):
            if len(set(seen)) > 1:
                free[axis] = names.setdefault(seen, "length" if len(names) == 1 else f"length_{len(names)}")
    return axes


def _described(value: Any) -> Description:
    shape = [size if isinstance(size, int) else size.value for size in value.shape]
    return {"name": value.name, "type": str(value.dtype.numpy()), "shape": shape}


@contextmanager
def quiet() -> Iterator[None]:
    """The exporter logs its own internals, and prints the whole graph when it fails."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(before)
