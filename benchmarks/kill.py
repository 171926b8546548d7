"""Kills training processes with SIGKILL at random moments, resumes them, and compares with a run left alone.

    python benchmarks/kill.py [KILLS]

Each run is killed again and again until it finishes. Half of the kills wait for a checkpoint to be half written.
The processes are forked from one that has imported torch, so that the kills fall on work and not on imports.
"""

import json
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import torch

from trainkit.workflows.sweep.children import PRELOADED

HERE = Path(__file__).parent
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload([*PRELOADED, "sklearn.datasets"])


def _train(arguments: list[str]) -> None:
    from trainkit.cli import main

    os.setpgid(0, 0)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    with tempfile.TemporaryFile("w+") as notes:
        errors, sys.stderr = sys.stderr, notes
        try:
            main(["train", *arguments])
        except SystemExit as stop:
            notes.seek(0)
            errors.write(notes.read() if stop.code else "")
            raise


def attempt(arguments: list[str], out: Path, delay: float | None = None, wait_for_save: bool = False) -> str | None:
    """Where the kill fell, or None if the run finished first."""
    process = FORKS.Process(target=_train, args=([*arguments, f"trainer.out={out}", "--resume"],))
    began = time.time()
    process.start()
    process.join(delay)

    def is_saving() -> bool:
        with suppress(FileNotFoundError):
            return any(path.stat().st_mtime > began for path in out.glob("**/.*.pt.tmp"))
        return False

    while wait_for_save and process.is_alive() and not is_saving():
        time.sleep(0.0002)
    process.kill()
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid or 0, signal.SIGKILL)  # its loader workers
    process.join()
    if process.exitcode not in (0, -signal.SIGKILL):
        raise RuntimeError(f"{arguments} in {out} exited with {process.exitcode}")
    return None if process.exitcode == 0 else "during a save" if is_saving() else "elsewhere"


def kill_and_resume(arguments: list[str], out: Path, seconds: float, draw: random.Random, most: int) -> Counter[str]:
    """Brings one run to its end through at most `most` kills. `seconds` is how long it takes undisturbed."""
    kills: Counter[str] = Counter()
    while kills.total() < most:
        where = attempt(arguments, out, draw.uniform(0, seconds / 2), wait_for_save=draw.random() < 0.5)
        if where is None:
            return kills
        kills[where] += 1
    attempt(arguments, out)
    return kills


def differences(run: Path, reference: Path) -> list[str]:
    """The files that differ in a bit of their weights, or in anything but times."""

    def content(path: Path) -> object:
        if path.suffix == ".pt":
            weights = torch.load(path, weights_only=True)["model"]
            return {name: tensor.numpy().tobytes() for name, tensor in weights.items()}
        texts = path.read_text().splitlines() if path.suffix == ".jsonl" else [path.read_text()]
        return [json.loads(text) | {"elapsed": None, "out": None, "git_commit": None} for text in texts]

    names = ("last.pt", "best.pt", "metrics.jsonl", "summary.json")
    return [name for name in names if content(run / name) != content(reference / name)]


def write_texts(folder: Path) -> list[str]:
    draw, lines = random.Random(0), ["label\ttext"]
    for label in draw.choices(range(4), k=1500):
        words = (f"w{draw.randrange(300 + 100 * label)}" for _ in range(draw.randint(3, 20)))
        lines.append(f"{label}\t{' '.join(words)}")
    (folder / "texts.tsv").write_text("\n".join(lines))
    (folder / "texts.yaml").write_text(
        "data: {type: text_classification, train: texts.tsv, dev: 0.1, test: 0.1}\nmodel: text_cnn\n"
        "trainer: {epochs: 4, print_every_step: 7, validate_every: 10 steps, checkpoint_every: 9 steps}\n"
    )
    return [str(folder / "texts.yaml")]


def main(num_kills: int) -> int:
    draw, num_different = random.Random(0), 0
    with tempfile.TemporaryDirectory() as scratch:
        cases = {"text_cnn": write_texts(Path(scratch)), "everything": [str(HERE / "kill.yaml")]}
        for name, arguments in cases.items():
            reference = Path(scratch, name)
            command = [sys.executable, "-m", "trainkit", "train", *arguments, f"trainer.out={reference}"]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            seconds = json.loads((reference / "summary.json").read_text())["elapsed"] + 0.5
            kills, num_runs, num_same = Counter[str](), 0, 0
            while (left := num_kills // len(cases) - kills.total()) > 0:
                num_runs += 1
                out = Path(scratch, f"{name}-{num_runs}")
                kills += kill_and_resume(arguments, out, seconds, draw, left)
                num_same += not differences(out, reference)
            num_different += num_runs - num_same
            saves = kills["during a save"]
            print(f"{name}: {kills.total()} kills, {saves} during a save; {num_same} of {num_runs} runs identical")
    return 1 if num_different else 0


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 100))
