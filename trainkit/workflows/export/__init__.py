"""`trainkit export`: a checkpoint's model, in files that need no trainkit."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from trainkit.data.encoder import TakesEncoder
from trainkit.data.task import Exportable
from trainkit.engine.storage.run_folder import read_run
from trainkit.errors import InputError, missing_extra
from trainkit.files.folds import holds_folds
from trainkit.inference.load import load
from trainkit.inference.trained import Trained, parts_of_trained
from trainkit.workflows.export.examples import example_batches
from trainkit.workflows.export.graph import OPSET, write_onnx
from trainkit.workflows.export.mlflow_model import write_mlflow
from trainkit.workflows.export.output import Output, Rows
from trainkit.workflows.export.pretrained import WrapsNetwork, write_adapter, write_hf, write_pretrained_onnx
from trainkit.workflows.export.weights import write_safetensors
from trainkit.workflows.sources import sources_of_run

_ONNX_EXTRA = ("onnx", "onnxscript", "onnxruntime")
_PLAIN = ("trainer.device=cpu", "trainer.precision=fp32")


def export(
    checkpoint: Path,
    format: str,
    path: Path,
    overrides: Sequence[str] = (),
    *,
    adapter: bool = False,
    raw: bool = False,
    int8: bool = False,
    overwrite: bool = False,
    trust_code: bool = False,
    code_dir: Path | None = None,
) -> Rows:
    """Returns what there is to say about the result, as names and values."""
    if format == "onnx" and (missing := " ".join(library for library in _ONNX_EXTRA if not find_spec(library))):
        raise missing_extra("--format onnx", "onnx", missing)
    if adapter and format != "hf":
        raise InputError("--adapter goes with --format hf")
    if (raw and format != "onnx") or (int8 and not raw):
        raise InputError("--raw goes with --format onnx" if raw else "--int8 goes with --format onnx --raw")
    if overrides and format in ("safetensors", "mlflow"):
        raise InputError(f"{overrides[0]} has no effect here, since --format {format} copies what is stored")
    if holds_folds(checkpoint):
        problem = f"{checkpoint} is an ensemble, whose folds each encode the inputs in their own way"
        raise InputError(f"{problem}; export them one by one, starting with {checkpoint / 'fold-1'}")
    sources = sources_of_run(checkpoint, read_run(checkpoint)[1]["config"], overrides) if overwrite else {}
    output = Output(path, format, overwrite, sources)
    with output.staging() as staged:
        if format == "safetensors":
            rows = write_safetensors(checkpoint, staged, trust_code, code_dir)
        elif format == "mlflow":
            rows = write_mlflow(checkpoint, staged)
        else:
            trained = load(checkpoint, [*overrides, *_PLAIN], trust_code=trust_code, code_dir=code_dir)
            rows = _write_raw(trained, staged, int8) if raw else _write_model(trained, format, staged, adapter, OPSET)
    return [*rows, *(("wrote", f"{path}, {size:,} bytes") for path, size in output.sizes.items())]


def _write_raw(trained: Trained, file: Path, int8: bool) -> Rows:
    from trainkit.workflows.export import raw

    export = raw.RawExport(trained, int8)
    return export.finish(file, _write_model(trained, "onnx", file, False, raw.OPSET))


def _write_model(trained: Trained, format: str, file: Path, adapter: bool, opset: int) -> Rows:
    model, parts, about = trained.model, parts_of_trained(trained), {"task": trained.config["data"]["type"]}
    task = parts.task
    if isinstance(model, WrapsNetwork) and isinstance(task, TakesEncoder):
        if format == "hf":
            return (write_adapter if adapter else write_hf)(model, task.encoder, file.parent)
        return write_pretrained_onnx(model, task.encoder, about, file, opset)
    if format == "hf":
        raise InputError(
            f"--format hf is for a pretrained model, and this is {trained.config['model']['type']};"
            " use --format onnx or safetensors"
        )
    # Only the author of an encoder that the model brings knows what its state means.
    is_own = not parts.brings_encoder
    encoding = task.description() if is_own and isinstance(task, Exportable) else {"state": task.state_dict()}
    return write_onnx(model, example_batches(task, parts.batching, is_own), about | {"encoding": encoding}, file, opset)
