"""Tells whether this checkout and another give every recipe the same weights, bit for bit, after its first 50 steps.

    git worktree add ../before HEAD
    TRAINKIT_DATA=path/to/data python benchmarks/same_bits.py ../before --keep before.json

Each checkout runs its own configs/ on one CPU thread, with the recipe's whole schedule, and is stopped before it
scores anything at the last step. A shorter recipe runs to its end. The exit status is 1 if any recipe differs or fails.
"""

import argparse
import contextlib
import hashlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

HERE = Path(__file__).resolve().parent.parent
STEPS = 50


class Hashed(Exception):
    """Ends a run without the validation, test and checkpoint that a stop would bring."""


class HashWeights:
    priority = 1000  # before validation

    def __call__(self, trainer) -> None:
        if trainer.step in (STEPS, trainer.total_steps):
            digest = hashlib.sha256()
            for name, tensor in sorted(trainer.model.state_dict().items()):
                digest.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}".encode())
                digest.update(tensor.contiguous().flatten().view(torch.uint8).numpy().tobytes())
            raise Hashed(digest.hexdigest())


def train_and_hash(checkout: Path, recipe: str) -> str:
    import trainkit

    if not Path(trainkit.__file__).is_relative_to(checkout):
        sys.exit(f"{checkout} holds no trainkit")
    overrides = ["trainer.device=cpu", "trainer.threads=1"]
    if recipe == "examples/distillation":
        teacher = trainkit.train(checkout / "configs/digits.yaml", [*overrides, "trainer.epochs=1"])["out"]
        overrides.append(f"trainer.init_from.path={teacher}")
    try:
        trainkit.train(checkout / f"configs/{recipe}.yaml", overrides, extensions=[HashWeights()])
    except Hashed as stop:
        return str(stop)
    raise RuntimeError(f"the run ended before step {STEPS}")


def work(checkout: Path, recipes: list[str]) -> None:
    """Writes hashes.json. A recipe that fails has no entry, and does not stop the others."""
    hashes = {}
    for recipe in recipes:
        try:
            with Path("log").open("w") as log, contextlib.redirect_stdout(log), contextlib.redirect_stderr(log):
                hashes[recipe] = train_and_hash(checkout, recipe)
        except Exception as error:
            print(f"{checkout}: {recipe}: {type(error).__name__}: {error}", file=sys.stderr)
    Path("hashes.json").write_text(json.dumps(hashes))


def hashes_of(checkout: Path, recipes: list[str]) -> dict[str, str]:
    """From a process that imports that checkout's trainkit, in a folder that takes its runs."""
    environment = os.environ | {"PYTHONPATH": str(checkout)}
    if data := environment.get("TRAINKIT_DATA"):
        environment["TRAINKIT_DATA"] = str(Path(data).resolve())
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, Path(__file__).resolve(), checkout, *recipes, "--worker"]
        subprocess.run(command, cwd=folder, env=environment, check=True)
        return json.loads(Path(folder, "hashes.json").read_text())


def kept_hashes_of(checkout: Path, recipes: list[str], file: Path | None) -> dict[str, str]:
    """Bits depend on torch and the processor, so hashes that were made with others are refused."""
    made_with = f"torch {torch.__version__} on {torch.backends.cpu.get_cpu_capability()}, for {STEPS} steps"
    kept = json.loads(file.read_text()) if file and file.exists() else {"made_with": made_with, "hashes": {}}
    if kept["made_with"] != made_with:
        sys.exit(f"{file} was made with {kept['made_with']}, and this is {made_with}; name another file")
    if missing := [recipe for recipe in recipes if recipe not in kept["hashes"]]:
        kept["hashes"] |= hashes_of(checkout, missing)
        if file:
            file.write_text(json.dumps(kept, indent=1) + "\n")
    return kept["hashes"]


def verdict_on(theirs: str | None, ours: str | None) -> str:
    if theirs is None or ours is None:
        return "FAILED"
    return "same" if theirs == ours else "DIFFERENT"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("other", type=Path, help="the other checkout")
    parser.add_argument("recipes", nargs="*", help="such as trec or examples/gan; default: all of the other checkout")
    parser.add_argument("--keep", type=Path, metavar="FILE", help="holds the other checkout's hashes for next time")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_intermixed_args()
    other = arguments.other.resolve()
    found = (path.relative_to(other / "configs").with_suffix("") for path in other.glob("configs/**/*.yaml"))
    recipes = arguments.recipes or sorted(path.as_posix() for path in found)
    if not recipes:
        parser.error(f"{other} has no recipes in configs/; name a checkout of trainkit")
    if arguments.worker:
        work(other, recipes)
        return
    theirs, ours = kept_hashes_of(other, recipes, arguments.keep), hashes_of(HERE, recipes)
    verdicts = {recipe: verdict_on(theirs.get(recipe), ours.get(recipe)) for recipe in recipes}
    for recipe, verdict in verdicts.items():
        print(f"{recipe:<30} {verdict}")
    sys.exit(0 if set(verdicts.values()) == {"same"} else 1)


if __name__ == "__main__":
    main()
