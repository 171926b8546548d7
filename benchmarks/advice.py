"""Compares the rates that `diagnose --output` advises with the best of a grid of seven single rates.

    python benchmarks/advice.py [CASE...]

The score is the lowest dev loss of a run, as the mean of three seeds. Costs are CPU seconds on one thread, reading
the data included. The grid runs on the first seed, and is moved for free until its best rate is not at an edge. Its
best three rates run on the other seeds too, and the best mean counts. The advice is asked for each seed anew, with
time enough that a busy machine does not shorten its trials.
"""

import contextlib
import functools
import io
import math
import statistics
import sys
import tempfile
import time
from pathlib import Path

import trainkit

ROOT = Path(__file__).parent.parent
SEEDS = (1, 2, 3)
CASES = {
    "loud_middle": ("benchmarks/badly_scaled.yaml", ["model.gains=[0.03, 30, 1]"]),
    "loud_head": ("benchmarks/badly_scaled.yaml", ["model.gains=[0.03, 0.03, 30]"]),
    "adult": ("configs/adult.yaml", ["model=tabular_mlp", "trainer.epochs=13"]),
    "ud_french_sequoia": ("configs/ud_french_sequoia.yaml", ["trainer.epochs=5"]),
    "tinyshakespeare": (
        "configs/tinyshakespeare.yaml",
        ["trainer.max_steps=280", "data.dev=0.02", "model.ngrams=1", "model.num_layers=3"],
    ),
}
# Each optimizer's config, and the lowest rate of its grid, which rises by factors of the root of 10.
OPTIMIZERS = {"sgd": ("{type: sgd, momentum: 0.9}", 10**-2.5), "adam": ("{type: adam}", 1e-4)}
QUIET = ["trainer.threads=1", "trainer.monitor=loss", "trainer.print_every_step=0", "data.test=null"]


@contextlib.contextmanager
def timed(seconds: list[float]):
    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        yield
    seconds.append(time.process_time() - start)


def dev_loss(config: Path, overrides: list[str]) -> tuple[float, float]:
    """Infinite for a run that diverged. With the run's cost."""
    seconds: list[float] = []
    with tempfile.TemporaryDirectory() as out, timed(seconds):
        try:
            best = trainkit.train(config, [*overrides, f"trainer.out={out}"])["best"]
        except trainkit.RunError:
            best = None
    return best["metrics"]["loss"] if best else math.inf, seconds[0]


def grid(config: Path, overrides: list[str], lowest: float) -> tuple[float, list[float], float]:
    """The best rate, its loss for each seed, and the cost of the grid for one seed."""

    def rate(power: int) -> float:
        return float(f"{lowest * 10 ** (power / 2):.2g}")

    @functools.cache
    def run(power: int, seed: int = SEEDS[0]) -> tuple[float, float]:
        return dev_loss(config, [*overrides, f"seed={seed}", f"optimizer.lr={rate(power)}"])

    powers = range(7)
    while (edge := min(powers, key=run)) in (powers[0], powers[-1]):
        powers = range(edge - 1, edge + 6) if edge == powers[0] else range(edge - 5, edge + 2)
    leaders = sorted(powers, key=run)[:3]
    losses = {power: [run(power)[0], *(run(power, seed)[0] for seed in SEEDS[1:])] for power in leaders}
    best = min(losses, key=lambda power: sum(losses[power]))
    return rate(best), losses[best], sum(run(power)[1] for power in powers)


def advised(config: Path, overrides: list[str]) -> tuple[list[str], list[float], float]:
    """What won for each seed, its loss, and the cost of the advice for one seed."""
    winners, losses, seconds = [], [], list[float]()
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "advised.yaml")
            with timed(seconds):
                advice = trainkit.diagnose(config, [*overrides, f"seed={seed}"], output=output, timeout="1 hour")[
                    "advice"
                ]
            winners.append(advice["winner"])
            losses.append(dev_loss(output, [])[0])
    return winners, losses, statistics.fmean(seconds)


def spread(losses: list[float]) -> str:
    return f"{statistics.fmean(losses):.4f} ± {statistics.stdev(losses):.4f}" if max(losses) < math.inf else "diverged"


def main(names: list[str]) -> None:
    print("| case | optimizer | best rate | grid's dev loss | advised dev loss | per layer | grid | advice | cost |")
    print("|---|---|---|---|---|---|---|---|---|")
    dev_loss(ROOT / CASES["loud_head"][0], [*QUIET, "trainer.epochs=1"])  # pays for the imports
    for name in names:
        for optimizer, (options, lowest) in OPTIMIZERS.items():
            config, overrides = ROOT / CASES[name][0], [*CASES[name][1], *QUIET, f"optimizer={options}"]
            rate, by_grid, grid_cost = grid(config, overrides, lowest)
            winners, by_advice, cost = advised(config, overrides)
            scores = (
                f"{rate:g} | {spread(by_grid)} | {spread(by_advice)} | {winners.count('per_layer')} of {len(SEEDS)}"
            )
            costs = f"{grid_cost:.0f} s | {cost:.0f} s | {cost / grid_cost:.2f}"
            print(f"| {name} | {optimizer} | {scores} | {costs} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:] or list(CASES))
