"""A fine-tuned model as transformers' own network, with any LoRA merged, and with its tokenizer or image processor."""

from pathlib import Path
from random import Random
from typing import Any, Protocol, runtime_checkable

import torch

from trainkit.data.pretrained.encoder import PretrainedEncoder
from trainkit.engine.batches.batch import Batch
from trainkit.engine.scoring.readout import readout_of
from trainkit.errors import InputError, RunError
from trainkit.heads.readout import HeadReadout
from trainkit.hub.repository import Repository, quietly
from trainkit.workflows.export.examples import example_lengths
from trainkit.workflows.export.graph import write_onnx
from trainkit.workflows.export.output import Description, Rows
from trainkit.workflows.export.verify import differences

_MOST_SAMPLES = 4  # a language model gives half a megabyte of logits for a token
_MERGING_TOLERANCE = 1e-3  # merged weights round differently, in each of dozens of layers


@runtime_checkable
class WrapsNetwork(Protocol):
    """A model around a network of transformers."""

    network: Any
    pipeline: str
    num_classes: int

    def merged(self) -> Any: ...

    def save_adapter(self, folder: Path, base: Repository) -> None: ...


def write_hf(model: WrapsNetwork, encoder: PretrainedEncoder, folder: Path) -> Rows:
    """Loads the folder again, to see that it holds the network that was trained."""
    inputs, readout = _batches(encoder)[0].inputs, _readout_of(model)
    if readout and readout.has_columns:
        raise InputError("transformers has no pipeline for several label columns; use --format onnx")
    try:
        with quietly("cannot export model for transformers"), torch.no_grad():
            network, logits = model.merged(), model.network(**inputs).logits
            if readout:
                logits = readout.read(logits, calibrated=True)[""].view_as(logits)
                network.config.update(readout.heads[""].description())
            network.save_pretrained(folder)
            _write_files(encoder, folder)
            loaded = type(model.network).from_pretrained(folder, use_kernels=False)
            difference, scaled = differences(loaded(**inputs).logits, logits)
    except InputError as error:
        raise RunError(error.message) from error
    if not scaled <= _MERGING_TOLERANCE:
        raise RunError(f"cannot export model: as transformers loads it again, its logits differ by {difference:.2g}")
    return [
        ("pipeline", model.pipeline),
        ("checked", "the folder, loaded by transformers, against the checkpoint"),
        ("largest difference", f"{difference:.1e}"),
    ]


def write_adapter(model: WrapsNetwork, encoder: PretrainedEncoder, folder: Path) -> Rows:
    if not encoder.with_lora or model.num_classes:
        raise InputError("--adapter is for a language model that was trained with model.lora; leave it out")
    model.save_adapter(folder, Repository(encoder.repository.name, encoder.state["commit"]))
    _write_files(encoder, folder)
    return [("pipeline", model.pipeline), ("base", encoder.repository.name)]


def write_pretrained_onnx(
    model: WrapsNetwork, encoder: PretrainedEncoder, about: Description, file: Path, opset: int
) -> Rows:
    network = model.merged()
    network.config.get_text_config().use_cache = False
    encoding: Description = {"files": _write_files(encoder, file.parent), **encoder.description()}
    if model.num_classes:
        encoding["labels"] = list(network.config.id2label.values())
    if readout := _readout_of(model):
        described = {name: {"outputs": head.size, **head.description()} for name, head in readout.heads.items()}
        encoding |= {"label_columns": described} if readout.has_columns else readout.heads[""].description()
    return write_onnx(network, _batches(encoder), about | {"encoding": encoding}, file, opset)


def _readout_of(model: Any) -> HeadReadout | None:
    return readout if isinstance(readout := readout_of(model), HeadReadout) else None


def _write_files(encoder: PretrainedEncoder, folder: Path) -> list[str]:
    files = encoder.files()
    for name, text in files.items():
        (folder / name).write_text(text, "utf-8")
    return list(files)


def _batches(encoder: PretrainedEncoder) -> list[Batch]:
    random = Random(0)
    shapes = [lengths[:_MOST_SAMPLES] for lengths in example_lengths(random)]
    return [Batch(encoder.example_inputs(random, lengths), None, len(lengths)) for lengths in shapes]
