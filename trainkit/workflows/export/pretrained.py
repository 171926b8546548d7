"""A fine-tuned model as transformers' own network, with any LoRA merged, and with its tokenizer or image processor."""

from pathlib import Path
from random import Random
from typing import Any

import torch

from trainkit.data.pretrained.subwords import filled
from trainkit.engine.batches.batch import Batch
from trainkit.errors import InputError, RunError
from trainkit.hub.repository import quietly
from trainkit.models.pretrained.networks import Pretrained
from trainkit.workflows.export.examples import example_lengths
from trainkit.workflows.export.graph import write_onnx
from trainkit.workflows.export.output import Description, Rows
from trainkit.workflows.export.verify import differences

_MOST_SAMPLES = 4  # a language model gives half a megabyte of logits for a token
_MERGING_TOLERANCE = 1e-3  # merged weights round differently, in each of dozens of layers
_TEXT = "On 3 May, Ann Lind asked why the old ferry to Oslo was late; nobody at the harbour knew."


def write_hf(model: Pretrained, task: Any, folder: Path) -> Rows:
    """Loads the folder again, to see that it holds the network that was trained."""
    inputs = _batches(task)[0].inputs
    try:
        with quietly("cannot export model for transformers"), torch.no_grad():
            model.merged().save_pretrained(folder)
            _write_files(task, folder)
            loaded = type(model.network).from_pretrained(folder)
            difference, scaled = differences(loaded(**inputs).logits, model.network(**inputs).logits)
    except InputError as error:
        raise RunError(error.message) from error
    if not scaled <= _MERGING_TOLERANCE:
        raise RunError(f"cannot export model: as transformers loads it again, its logits differ by {difference:.2g}")
    return [
        ("pipeline", model.pipeline),
        ("checked", "the folder, loaded by transformers, against the checkpoint"),
        ("largest difference", f"{difference:.1e}"),
    ]


def write_pretrained_onnx(model: Pretrained, task: Any, about: Description, file: Path) -> Rows:
    network = model.merged()
    network.config.get_text_config().use_cache = False
    encoding: Description = {"files": _write_files(task, file.parent)}
    if task.encoder.kind != "images":
        encoding["max_length"] = task.encoder.max_length
    if model.num_classes:
        encoding["labels"] = list(network.config.id2label.values())
    return write_onnx(network, _batches(task), about | {"encoding": encoding}, file)


def _write_files(task: Any, folder: Path) -> list[str]:
    files = task.encoder.files()
    for name, text in files.items():
        (folder / name).write_text(text, "utf-8")
    return list(files)


def _batches(task: Any) -> list[Batch]:
    encoder, random, generator = task.encoder, Random(0), torch.Generator().manual_seed(0)
    shapes = [lengths[:_MOST_SAMPLES] for lengths in example_lengths(random)]
    if encoder.kind == "images":
        sizes = map(len, shapes)
        return [Batch({"pixel_values": torch.randn(n, *encoder.shape, generator=generator)}, None, n) for n in sizes]
    vocabulary, num_texts = encoder.vocabulary, len(task.texts) if encoder.kind == "texts" else 1
    numbers = vocabulary.encoding(_TEXT).ids
    room = max((encoder.max_length - len(vocabulary.frames[num_texts])) // num_texts, 1)
    batches = []
    for lengths in shapes:
        texts = [[random.choices(numbers, k=min(length, room)) for _ in range(num_texts)] for length in lengths]
        rows, segments = zip(*map(vocabulary.framed, texts), strict=True)
        more = {"token_type_ids": filled(segments, 0)} if encoder.state.get("has_segments") else {}
        batches.append(Batch(encoder.padded(rows) | more, None, len(rows)))
    return batches
