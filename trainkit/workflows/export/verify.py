"""Compares a written graph, in ONNX Runtime, with the model in torch."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from trainkit.engine.randomness import RandomState, isolated
from trainkit.errors import RunError, listed
from trainkit.workflows.export.blame import ADVICE, name_of
from trainkit.workflows.export.flat import Flat, Named
from trainkit.workflows.export.output import Rows

TOLERANCE = 1e-4


def expected_outputs(flat: Flat, examples: Sequence[Named]) -> list[Named]:
    """Refuses a model that draws random numbers, since no other program would draw the same."""

    def refuse_drawn(module: torch.nn.Module, *_: object) -> None:
        if before.has_advanced():
            raise RunError(
                f"cannot export {name_of(module, flat.model)}: it draws random numbers in eval mode\n{ADVICE}"
            )

    with torch.no_grad(), isolated("export"):
        before = RandomState()
        expected = [flat.outputs([tensor.clone() for tensor in example.values()]) for example in examples]
        refuse_drawn(flat.model)
    if not expected[0]:
        raise RunError(f"cannot export {name_of(flat.model, flat.model)}: it returns no tensor\n{ADVICE}")
    return expected


def verify(file: Path, examples: Sequence[Named], expected: Sequence[Named]) -> Rows:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 4
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    largest = largest_scaled = 0.0
    for example, outputs in zip(examples, expected, strict=True):
        found = session.run(None, {name: tensor.contiguous().numpy() for name, tensor in example.items()})
        given = listed(f"{name} {tuple(tensor.shape)}" for name, tensor in example.items())
        for (name, wanted), array in zip(outputs.items(), found, strict=True):
            start = f"cannot export the output {name!r}: for {given}, ONNX Runtime"
            if array.shape != wanted.shape:
                raise RunError(f"{start} gives the shape {array.shape}, and torch {tuple(wanted.shape)}\n{ADVICE}")
            difference, scaled = _differences(
                torch.from_numpy(array).double(), wanted.double(), wanted.is_floating_point()
            )
            if not scaled <= TOLERANCE:
                raise RunError(f"{start} differs from torch by {difference:.2g}\n{ADVICE}")
            largest, largest_scaled = max(largest, difference), max(largest_scaled, scaled)
    shapes = {tuple(tensor.shape for tensor in example.values()) for example in examples}
    relative = f", or {largest_scaled:.1e} of the output's size" if largest > TOLERANCE else ""
    return [
        ("checked", f"ONNX Runtime against torch, on the traced shape and {len(shapes) - 1} others"),
        ("largest difference", f"{largest:.1e}{relative}"),
    ]


def _differences(found: Tensor, wanted: Tensor, is_rounded: bool) -> tuple[float, float]:
    """The largest, and the largest by the size of the values: float32 has no fourth decimal of a house's price."""
    if not wanted.numel():
        return 0.0, 0.0
    same = (found == wanted) | (found.isnan() & wanted.isnan())
    differences = (found - wanted).abs().masked_fill(same, 0)
    sizes = wanted.abs().nan_to_num(0, 0) * is_rounded
    usual = sizes.masked_fill(same, torch.nan).nanmedian().nan_to_num()  # a mask's huge values are exact
    return float(differences.max()), float((differences / sizes.maximum(usual).clamp(min=1)).max())
