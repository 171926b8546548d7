"""Trains on a large corpus, kills the run, resumes it, and compares it with a run left alone, on Linux.

python -m benchmarks.texts.corpus [BYTES]
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import torch

from benchmarks.texts.files import write_corpus
from benchmarks.texts.processes import command, cost

_CONFIG = """
data: {type: language_modeling, train: corpus.txt, dev: 0.00001, batch_size: 2}
trainer: {max_steps: 24, checkpoint_every: 5 steps, print_every_step: 1}
"""


def main(size: int) -> int:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_corpus(folder / "corpus.txt", size)
        (folder / "run.yaml").write_text(_CONFIG)
        return kill_and_resume(folder)


def kill_and_resume(folder: Path) -> int:
    """The run of its `run.yaml`. Gives the exit status."""
    runs = {
        "cold, killed at step 8": (["trainer.out=killed"], r"step +8\b"),
        "resumed": (["trainer.out=killed", "--resume"], "status 0"),
        "warm, left alone": (["trainer.out=whole"], "status 0"),
    }
    for name, (arguments, until) in runs.items():
        seconds, megabytes = cost(partial(command, "train", "run.yaml", *arguments), until, folder)
        last = torch.load(folder / arguments[0].partition("=")[2] / "last.pt", weights_only=True)
        print(f"{name}: {seconds:.1f} s, {megabytes:.0f} MB not mapped; saved at step {last['step']}", flush=True)
    resumed, whole = (torch.load(folder / run / "last.pt", weights_only=True)["model"] for run in ("killed", "whole"))
    is_same = all(torch.equal(resumed[name], whole[name]) for name in whole)
    print("the weights are identical" if is_same else "the weights differ")
    return 0 if is_same else 1


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 10**9))
