"""`trainkit export`: a checkpoint's model, in files that need no trainkit."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from trainkit.errors import InputError
from trainkit.workflows.export.encodings import encoding_of
from trainkit.workflows.export.examples import example_batches
from trainkit.workflows.export.graph import write_onnx
from trainkit.workflows.export.output import Output, Rows
from trainkit.workflows.export.weights import write_safetensors
from trainkit.workflows.load import load

_LIBRARIES = {"onnx": ("onnx", "onnxscript", "onnxruntime"), "hf": ("transformers", "peft")}
_PLAIN = ("trainer.device=cpu", "trainer.precision=fp32")


def export(
    checkpoint: Path,
    format: str,
    path: Path,
    overrides: Sequence[str] = (),
    *,
    overwrite: bool = False,
    trust_code: bool = False,
    code_dir: Path | None = None,
) -> Rows:
    """Returns what there is to say about the result, as names and values."""
    if missing := [library for library in _LIBRARIES.get(format, ()) if not find_spec(library)]:
        raise InputError(
            f"--format {format} needs trainkit's `{format}` extra; add it with: pip install {' '.join(missing)}"
        )
    if overrides and format == "safetensors":
        raise InputError(f"{overrides[0]} has no effect here, since --format safetensors copies what is stored")
    output = Output(path, format, overwrite)
    with output.staging() as staged:
        if format == "safetensors":
            rows = write_safetensors(checkpoint, staged, trust_code, code_dir)
        else:
            trained = load(checkpoint, [*overrides, *_PLAIN], trust_code=trust_code, code_dir=code_dir)
            task, batching = trained._task, trained._judge.batching
            about = {"task": trained.config["data"]["type"], "encoding": encoding_of(task)}
            rows = write_onnx(trained.model, example_batches(task, batching), about, staged)
    return [*rows, *(("wrote", f"{file}, {file.stat().st_size:,} bytes") for file in output.files)]
