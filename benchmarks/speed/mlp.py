"""A step of an MLP so small that the loop is much of its cost."""

from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.utils.data import TensorDataset

from benchmarks.speed import loops, ours
from benchmarks.speed.peers import PEERS
from benchmarks.speed.race import Contestant, Settings, race
from benchmarks.speed.tables import Target, ratios, show_steps
from benchmarks.speed.work import Work

BATCH_SIZE = 32
TUNED, GUARDED = "hand-tuned loop", "hand-tuned loop with a guard"


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.hidden, self.output = nn.Linear(64, 128), nn.Linear(128, 10)

    def forward(self, features: Tensor) -> Tensor:
        return self.output(self.hidden(features).relu())


def points(num_samples: int, seed: int = 0) -> TensorDataset:
    """A class is the largest of ten features after noise, so that the loss cannot fall to where floats get slow."""
    generator = torch.Generator().manual_seed(seed)
    features, noise = (torch.randn(num_samples, width, generator=generator) for width in (64, 10))
    return TensorDataset(features, (features[:, :10] + noise / 2).argmax(1))


def mlp_work(steps: int, num_laps: int, device: str) -> Work:
    """A round is an epoch."""
    torch.manual_seed(0)
    train, dev = points(steps * BATCH_SIZE), points(2000, seed=1)
    return Work(Net(), nn.CrossEntropyLoss(), train, dev, BATCH_SIZE, steps, num_laps, device)


def sized_work(settings: Settings, num_rounds: int) -> Work:
    return mlp_work(50 if settings.quick else 1875, num_rounds + 1, settings.device)


def _loops(work: Work) -> dict[str, Contestant]:
    return {TUNED: partial(loops.hand_tuned, work), GUARDED: partial(loops.hand_tuned, work, guarded=True)}


def _own(work: Work) -> dict[str, Contestant]:
    config, overrides = Path(__file__).with_suffix(".yaml"), [f"data.train.num_samples={len(work.train)}"]
    return {
        "trainkit from Python": partial(ours.with_objects, work),
        "trainkit from a config": partial(ours.with_config, config, overrides, work.steps, work.num_laps),
    }


def run(settings: Settings) -> list[Target]:
    work = sized_work(settings, settings.rounds)
    contestants = _loops(work) | {"tutorial loop": partial(loops.tutorial, work)}
    for name, peer in PEERS.items():
        contestants[name] = partial(peer, work, tuned=False)
        contestants[f"{name}, tuned"] = partial(peer, work, tuned=True)
    own = _own(work)
    results = race(contestants | own, work.num_laps, settings, work.score)
    show_steps("MLP 64-128-10, batch 32, Adam", results, work.steps, "dev loss")
    peak = max(results[name].megabytes for name in own) / min(
        results[name].megabytes for name in ("Lightning", "Lightning, tuned")
    )

    # These differ by less than one round does from the next.
    work = sized_work(settings, 8 * settings.rounds)
    closest = _loops(work) | {"Ignite, tuned": partial(PEERS["Ignite"], work, tuned=True)} | _own(work)
    results = race(closest, work.num_laps, settings, work.score)
    show_steps("The fastest of them again", results, work.steps, "dev loss")
    targets = [
        Target(f"MLP step, {name}: × the {loop}", ratios(results[name].times, results[loop].times), "at most", bound)
        for name in own
        for loop, bound in ((TUNED, 1.25), (GUARDED, 1.10))
    ]
    return [*targets, Target("MLP, peak memory: × Lightning's", [peak], "below", 1)]
