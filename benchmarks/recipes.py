"""Trains recipes over several seeds, and prints the mean and spread of each score, and the time.

    TRAINKIT_DATA=path/to/data python benchmarks/recipes.py trec sst2

Without a name it runs all nine. A star marks a recipe's figure: what it monitors, on test where it has one, else on
dev. To tune, keep test out of sight: `--set '~data.test'`. CPU seconds are user plus system time.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

CONFIGS = Path(__file__).parent.parent / "configs"
RECIPES = (
    *("trec", "sst2", "conll2000", "ud_french_sequoia", "sick"),
    *("adult", "california_housing", "fashion_mnist", "tinyshakespeare"),
)


def cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def train(config: Path, overrides: list[str], checkout: Path = CONFIGS.parent) -> tuple[dict[str, float], str]:
    """The run's scores and times, and the name of its figure."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-P", "-m", "trainkit", "train", str(config), *overrides, f"trainer.out={out}"]
        start, cpu_start = time.perf_counter(), cpu_seconds()
        environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
        done = subprocess.run([*command, "--json"], capture_output=True, text=True, env=environment)
        times = {"CPU seconds": cpu_seconds() - cpu_start, "wall seconds": time.perf_counter() - start}
        if done.returncode:
            sys.exit(done.stderr)
        monitor = yaml.safe_load(Path(out, "config.yaml").read_text(encoding="utf-8"))["trainer"]["monitor"]
    summary = json.loads(done.stdout)
    splits = {split: (summary[key] or {}).get("metrics", {}) for split, key in (("dev", "best"), ("test", "test"))}
    split = "test" if splits["test"] else "dev"
    figure = monitor or next((name for name in splits[split] if name not in ("loss", "perplexity")), "loss")
    scores = {f"{split}/{name}": value for split, found in splits.items() for name, value in found.items()}
    return {name: value for name, value in scores.items() if value is not None} | times, f"{split}/{figure}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("recipes", nargs="*", default=RECIPES, help="names in configs/, or YAML files")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="an override")
    arguments = parser.parse_args()
    for recipe in arguments.recipes:
        config = Path(recipe) if Path(recipe).suffix else CONFIGS / f"{recipe}.yaml"
        runs, figures = zip(*(train(config, [*arguments.set, f"seed={seed}"]) for seed in arguments.seeds), strict=True)
        print(recipe)
        for name in runs[0]:
            values = [run[name] for run in runs if name in run]
            digits = 1 if name.endswith("seconds") or values[0] > 100 else 4
            spread = f"{statistics.stdev(values):.{digits}f}" if len(values) > 1 else "-"
            each = " ".join(f"{value:.{digits}f}" for value in values)
            mark = "*" if name == figures[0] else " "
            print(f"{mark} {name:<16} {statistics.mean(values):10.{digits}f} sd {spread}  ({each})", flush=True)


if __name__ == "__main__":
    main()
