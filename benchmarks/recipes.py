"""Trains recipes over several seeds, and prints the mean and spread of each score.

    TRAINKIT_DATA=path/to/data python benchmarks/recipes.py trec trec_minimal

To tune, keep test out of sight: `--set data.test=null`.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CONFIGS = Path(__file__).parent.parent / "configs"


def train(config: Path, overrides: list[str]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "trainkit", "train", str(config), *overrides, f"trainer.out={out}"]
        start = time.perf_counter()
        done = subprocess.run([*command, "--json"], capture_output=True, text=True)
        seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(done.stderr)
    summary = json.loads(done.stdout)
    scores = {
        f"{split}/{name}": value
        for split, key in (("dev", "best"), ("test", "test"))
        for name, value in (summary[key] or {}).get("metrics", {}).items()
    }
    return scores | {"seconds": seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("recipes", nargs="+", help="names in configs/, or YAML files")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="an override")
    arguments = parser.parse_args()
    for recipe in arguments.recipes:
        config = Path(recipe) if Path(recipe).suffix else CONFIGS / f"{recipe}.yaml"
        runs = [train(config, [*arguments.set, f"seed={seed}"]) for seed in arguments.seeds]
        print(recipe)
        for name in runs[0]:
            values = [run[name] for run in runs]
            spread = statistics.stdev(values) if len(values) > 1 else float("nan")
            each = " ".join(f"{value:.4f}" for value in values)
            print(f"  {name:<16} {statistics.mean(values):10.4f} sd {spread:.4f}  ({each})", flush=True)


if __name__ == "__main__":
    main()
