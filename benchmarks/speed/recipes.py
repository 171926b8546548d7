"""The tabular, image and GPT recipes against tuned peers that train the same network from the same weights."""

import copy
import dataclasses
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import TensorDataset, default_collate

from benchmarks.speed import loops, ours
from benchmarks.speed.peers import PEERS
from benchmarks.speed.race import Settings, race
from benchmarks.speed.tables import Target, ratios, show_steps
from benchmarks.speed.work import Batch, Work


def cross_entropy(logits: Tensor, target: Tensor, label_smoothing: float = 0.0) -> Tensor:
    return functional.cross_entropy(logits.flatten(0, -2), target.flatten(), label_smoothing=label_smoothing)


def _accuracy(logits: Tensor, target: Tensor) -> tuple[int, int]:
    return int((logits.argmax(1) == target).sum()), len(target)


def _rows(task: Any) -> dict[str, Any]:
    def tensors(dataset: Any) -> TensorDataset:
        inputs, target = default_collate([dataset[index] for index in range(len(dataset))])
        return TensorDataset(inputs["numbers"], inputs["categories"].long(), target)

    return {"train": tensors(task.dataset("train")), "dev": tensors(task.dataset("dev")), "tally": _accuracy}


def _images(task: Any) -> dict[str, Any]:
    def tensors(split: str) -> tuple[Tensor, Tensor]:
        examples = task.files.samples(split)
        pixels = torch.from_numpy(np.stack([one.source for one in examples])).view(-1, 1, 28, 28)
        return pixels, torch.tensor([task.labels.names.index(one.label) for one in examples])

    (pixels, target), (mean,), (std,) = tensors("dev"), task.encoder.mean, task.encoder.std
    train, dev = TensorDataset(*tensors("train")), TensorDataset((pixels - mean) / std, target)
    return {"train": train, "dev": dev, "tally": _accuracy, "augment": partial(_shifted, mean, std)}


def _shifted(mean: float, std: float, pixels: Tensor, target: Tensor) -> Batch:
    """Standardized, and moved by up to a pixel each way, as in the recipe."""
    count, device = len(pixels), pixels.device
    shifts = torch.randint(-1, 2, (2, count, 1), device=device)
    rows, columns = (torch.arange(28, device=device) + shifts).clamp_(0, 27)
    moved = pixels.flatten(1).gather(1, (rows[:, :, None] * 28 + columns[:, None]).flatten(1))
    return moved.view_as(pixels).sub(mean).div_(std), target


def _windows(task: Any) -> dict[str, Any]:
    def tensors(split: str) -> TensorDataset:
        passage, size = task.files.samples(split).passage, task.facts()["context_length"]
        windows = torch.tensor(task.encoder.encode(passage[:])).unfold(0, size + 1, size)
        return TensorDataset(windows[:, :-1].contiguous(), windows[:, 1:].contiguous())

    return {"train": tensors("train"), "dev": tensors("dev")}


# Each with the steps of a round.
_RECIPES = {"adult": (_rows, 115), "fashion_mnist": (_images, 30), "tinyshakespeare": (_windows, 12)}
# A single network under AdamW, which any trainer can run.
_PLAIN = {
    "adult": ["model=tabular_mlp"],
    "fashion_mnist": ["model=image_cnn", "loss.label_smoothing=0.1", "data.flip=false", "data.crop=0.05"],
    "tinyshakespeare": ["model.ngrams=1", "model.num_layers=3"],
}


def prepare(recipe: str, settings: Settings) -> tuple[Work, partial]:
    """The recipe's model and settings over tensors, and the contestant that runs the recipe itself."""
    data_of, steps = _RECIPES[recipe]
    steps, num_laps = 2 if settings.quick else steps, 2 * settings.rounds + 1
    config, overrides = ours.CONFIGS / f"{recipe}.yaml", ["data.test=null", "trainer.validate=false"]
    overrides += ["data.dev=0.01"] if settings.quick else []
    overrides += _PLAIN[recipe]
    task, trainer = ours.built(config, overrides)
    sections = trainer.provenance.config
    work = Work(
        trainer.model.cpu(),
        partial(cross_entropy, label_smoothing=sections["loss"]["label_smoothing"]),
        batch_size=trainer.batching.batch_size,
        steps=steps,
        num_laps=num_laps,
        device=settings.device,
        adamw={name: sections["optimizer"][name] for name in ("lr", "betas", "weight_decay")},
        decay=sections["scheduler"]["type"],
        warmup=float(sections["scheduler"]["warmup"].removesuffix("%")) / 100,
        clip=trainer.options.clip_grad_norm,
        **data_of(task),
    )
    return work, partial(ours.with_config, config, overrides, steps, num_laps)


def _of_torch_layers(model: nn.Module) -> nn.Module:
    """As a peer's user would write it: trainkit has a faster Linear and Dropout of its own."""
    model = copy.deepcopy(model)
    for module in model.modules():
        for kind in (nn.Linear, nn.Dropout):
            if isinstance(module, kind):
                module.__class__ = kind
    return model


def run(recipe: str, settings: Settings) -> list[Target]:
    fast, own = prepare(recipe, settings)
    work = dataclasses.replace(fast, model=_of_torch_layers(fast.model))
    tuned = {f"{name}, tuned": partial(peer, work, tuned=True) for name, peer in PEERS.items()}
    contestants = {"hand-tuned loop": partial(loops.hand_tuned, work), **tuned}
    contestants |= {"hand-tuned loop, trainkit's layers": partial(loops.hand_tuned, fast), "trainkit": own}
    results = race(contestants, num_laps=work.num_laps, settings=settings, score=work.score)
    show_steps(f"{recipe}, batch {work.batch_size}", results, work.steps, "dev accuracy" if work.tally else "dev loss")
    against = {name: ratios(results["trainkit"].times, results[name].times) for name in tuned}
    fastest = max(against, key=lambda name: np.median(against[name]))
    peak = results["trainkit"].megabytes / results["Lightning, tuned"].megabytes
    return [
        Target(f"{recipe} step: × the fastest peer ({fastest})", against[fastest], "below", 1),
        Target(f"{recipe}, peak memory: × tuned Lightning's", [peak], "below", 1),
    ]
