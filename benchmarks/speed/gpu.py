"""The cases whose targets are for a GPU. They run on a CPU too, where the large one needs `--quick`."""

from functools import partial

import torch
from torch.utils.data import TensorDataset

from benchmarks.speed import loops, mlp, ours, recipes, text
from benchmarks.speed.race import Settings, race
from benchmarks.speed.tables import Target, memory, ratios, show, show_steps, spread
from benchmarks.speed.work import Work
from trainkit.models.text.gpt import Gpt


def large_gpt(settings: Settings) -> list[Target]:
    vocab_size, width, depth, length, steps = (64, 48, 1, 16, 2) if settings.quick else (8192, 768, 12, 1024, 20)
    batch_size, num_laps = 16, 2 * settings.rounds + 1
    torch.manual_seed(0)
    model = Gpt(vocab_size, width, depth, num_heads=12)
    train, dev = (
        TensorDataset(tokens[:, :-1].contiguous(), tokens[:, 1:].contiguous())
        for tokens in torch.randint(vocab_size, (batch_size * (steps * num_laps + 1), length + 1)).split(
            batch_size * steps * num_laps
        )
    )
    training = {"adamw": {"lr": 3e-4}, "decay": "cosine", "clip": 1.0, "bf16": True}
    work = Work(model, recipes.cross_entropy, train, dev, batch_size, steps, num_laps, settings.device, **training)
    contestants = {"hand-tuned loop": partial(loops.hand_tuned, work), "trainkit": partial(ours.with_objects, work)}
    tuned, own = (results := race(contestants, num_laps, settings, work.score)).values()
    size = sum(parameter.numel() for parameter in model.parameters())
    show_steps(f"GPT of {size:,} parameters in bf16, {batch_size} × {length} random tokens", results, steps, "dev loss")
    return [Target("large GPT step: × the hand-tuned loop", ratios(own.times, tuned.times), "at most", 1.03)]


def small_models(settings: Settings) -> list[Target]:
    """For text, the tutorial loop has the textbook's model."""
    work = mlp.sized_work(settings, 2 * settings.rounds)
    cases = {"MLP": (work, partial(ours.with_objects, work))}
    cases |= {name: text.prepare(name, settings) for name in ("trec", "conll2000")}
    cases |= {name: recipes.prepare(name, settings) for name in ("adult", "fashion_mnist", "tinyshakespeare")}
    rows, targets = [], []
    for name, (work, contestant) in cases.items():
        results = race({"tutorial": partial(loops.tutorial, work), "trainkit": contestant}, work.num_laps, settings)
        times = [[lap.training for lap in one.laps[1:]] for one in results.values()]
        rows.append((name, *(spread(each, 1000 / work.steps) for each in times), *map(memory, results.values())))
        targets.append(Target(f"{name} step: × faster than the tutorial loop", ratios(*times), "at least", 3))
    show("Small models", ("", "tutorial loop, ms a step", "trainkit", "tutorial loop, peak MB", "trainkit"), rows)
    return targets
