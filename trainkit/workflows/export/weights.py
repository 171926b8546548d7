"""The safetensors format: what a checkpoint stores, and the base of an adapter."""

from pathlib import Path
from typing import cast

import torch
from safetensors import SafetensorError
from safetensors.torch import save_file
from torch import Tensor

from trainkit.assembly.trust import admit_code
from trainkit.config.load import stored_config
from trainkit.engine.storage.run_folder import read_run
from trainkit.errors import RunError
from trainkit.inference.load import load
from trainkit.notes import note, silenced
from trainkit.workflows.export.output import Rows, write_description
from trainkit.workflows.export.pretrained import WrapsNetwork


def write_safetensors(checkpoint: Path, file: Path, trust_code: bool, code_dir: Path | None) -> Rows:
    path, stored = read_run(checkpoint)
    if path != checkpoint:
        note(f"using {path}, from step {stored['step']}")
    admit_code(stored_config(stored["config"], path), trust_code, code_dir and code_dir.absolute())
    if "base" in (stored["data"].get("facts", {}).get("pretrained_config") or {}):  # it holds an adapter alone
        with silenced():
            trained = load(path, ["trainer.device=cpu"], trust_code=trust_code, code_dir=code_dir)
        stored["model"] = cast(WrapsNetwork, trained.model).network.state_dict()
    tensors = _apart({name: value for name, value in stored["model"].items() if isinstance(value, Tensor)})
    try:
        save_file(tensors, file, {"format": "pt"})
    except SafetensorError as error:
        raise RunError(f"cannot write {file.name}: {error}") from error
    extra_state = {name: value for name, value in stored["model"].items() if name not in tensors}
    kept = {key: stored[key] for key in ("step", "config", "data", "attributes")}
    write_description(file, kept | {"extra_state": extra_state})
    return [("weights", f"{sum(map(torch.numel, tensors.values())):,} numbers in {len(tensors):,} tensors")]


def _apart(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """The format takes no shared memory, so a tied weight is copied for each of its further names."""
    apart, seen = {}, set()
    for name, tensor in tensors.items():
        if tensor.is_quantized or tensor.layout is not torch.strided or tensor.dtype is torch.complex128:
            kind = tensor.dtype if tensor.layout is torch.strided else tensor.layout
            raise RunError(f"cannot export model.{name}: safetensors holds no {kind} tensor")
        memory = tensor.untyped_storage().data_ptr()
        apart[name] = (tensor.clone() if memory in seen else tensor).contiguous()
        seen.add(memory)
    return apart
