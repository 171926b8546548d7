"""The scores and CPU times of the Shakespeare and Fashion-MNIST recipes, beside those of another checkout.

    git worktree add ../before ca77415
    TRAINKIT_DATA=path/to/data python -m benchmarks.time_to_score ../before tinyshakespeare fashion_mnist

For each seed, the other checkout's recipe, this one's and its `_quick` form take turns, each on one thread. A time is
that of the whole process, with its imports, reading and scoring.
"""

import argparse
import statistics
from pathlib import Path

from benchmarks.recipes import CONFIGS, train


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("other", type=Path)
    parser.add_argument("recipes", nargs="+", choices=["tinyshakespeare", "fashion_mnist"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    arguments = parser.parse_args()
    for recipe in arguments.recipes:
        configs = {
            f"{recipe} of {arguments.other.name}": arguments.other.resolve() / "configs" / f"{recipe}.yaml",
            **{name: CONFIGS / f"{name}.yaml" for name in (recipe, f"{recipe}_quick")},
        }
        found: dict[str, list[tuple[float, float]]] = {name: [] for name in configs}
        for seed in arguments.seeds:
            for name, config in configs.items():
                run, figure = train(config, [f"seed={seed}", "trainer.threads=1"], checkout=config.parents[1])
                found[name].append((run[figure], run["CPU seconds"]))
                print(f"seed {seed}, {name}: {figure} {run[figure]:.4f} in {run['CPU seconds']:.1f} s", flush=True)
        before = statistics.mean(seconds for _, seconds in next(iter(found.values())))
        for name, runs in found.items():
            score, seconds = map(statistics.mean, zip(*runs, strict=True))
            print(f"{name}: {score:.4f} in {seconds:.1f} CPU seconds, {seconds / before:.2f} of the other's")


if __name__ == "__main__":
    main()
