"""Compares a written graph, in ONNX Runtime, with the model in torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from trainkit.engine.batches.batch import Batch
from trainkit.engine.devices.randomness import isolated
from trainkit.errors import listed
from trainkit.notes import note
from trainkit.workflows.export.explain_error import failure, first_to_draw, name_of
from trainkit.workflows.export.flat import Flat, Named
from trainkit.workflows.export.output import Rows

_TOLERANCE = 1e-4
_FEWEST_CASES = 3


@dataclass(frozen=True)
class Case:
    """What torch gives for a batch of `size` samples."""

    size: int
    inputs: Named
    outputs: Named


def cases_for(flat: Flat, batches: Sequence[Batch]) -> list[Case]:
    """Without those that the model itself cannot take, such as a text that is shorter than its kernel."""
    cases, refused = [], []
    for batch in batches:
        inputs = flat.inputs(batch)
        try:
            cases.append(Case(batch.size, inputs, _run(flat, inputs, "first")))
        except (RuntimeError, IndexError, ValueError):
            refused.append(inputs)
            if len(batches) - len(refused) < _FEWEST_CASES:
                raise
    for inputs in refused:
        note(f"the model fails in torch for {_shapes(inputs)}, so the check leaves that out")
    first = cases[0]
    if not first.outputs:
        raise failure(name_of(flat.model, flat.model), "it returns no tensor")
    again = _run(flat, first.inputs, "again")
    if not all(differences(again[name], output)[1] <= _TOLERANCE for name, output in first.outputs.items()):
        module = first_to_draw(flat.model, lambda: _run(flat, first.inputs, "again"))
        raise failure(name_of(module, flat.model), "in eval mode, it gives another result each time")
    return cases


def session_for(file: Path) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])


def verify(file: Path, cases: Sequence[Case]) -> Rows:
    session = session_for(file)
    largest = largest_scaled = 0.0
    for case in cases:
        arrays = session.run(None, {name: tensor.contiguous().numpy() for name, tensor in case.inputs.items()})
        for (name, wanted), found in zip(case.outputs.items(), map(torch.as_tensor, arrays), strict=True):
            part, start = f"the output {name!r}", f"for {_shapes(case.inputs)}, ONNX Runtime"
            if found.squeeze().shape != wanted.squeeze().shape:  # a bare `squeeze()` takes a batch of one away
                raise failure(part, f"{start} gives the shape {tuple(found.shape)}, and torch {tuple(wanted.shape)}")
            difference, scaled = differences(found.squeeze(), wanted.squeeze())
            if not scaled <= _TOLERANCE:
                raise failure(part, f"{start} differs from torch by {difference:.2g}")
            largest, largest_scaled = max(largest, difference), max(largest_scaled, scaled)
    num_others = len({_shapes(case.inputs) for case in cases}) - 1
    relative = f", or {largest_scaled:.1e} of the output's size" if largest > _TOLERANCE else ""
    return [
        ("checked", f"ONNX Runtime against torch, on the traced shape and {num_others} others"),
        ("largest difference", f"{largest:.1e}{relative}"),
    ]


def _run(flat: Flat, inputs: Named, seed: str) -> Named:
    with torch.no_grad(), isolated("export", seed):
        outputs = flat.outputs([tensor.clone() for tensor in inputs.values()])
        return {name: tensor.clone() for name, tensor in outputs.items()}


def _shapes(inputs: Named) -> str:
    return listed(f"{name} {tuple(tensor.shape)}" for name, tensor in inputs.items())


def differences(found: Tensor, wanted: Tensor) -> tuple[float, float]:
    """The largest, and the largest by the size of the values: float32 has no fourth decimal of a house's price."""
    differs = (found != wanted) & ~(found.isnan() & wanted.isnan())  # which leaves out a mask's huge values
    if not differs.any():
        return 0.0, 0.0
    gaps = (found[differs].double() - wanted[differs].double()).abs()
    sizes = wanted[differs].double().abs() * wanted.is_floating_point()
    return float(gaps.max()), float((gaps / sizes.maximum(sizes.median()).clamp(min=1)).max())
