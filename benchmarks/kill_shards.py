"""Kills two FSDP processes during sharded saves, resumes them, and compares with a run left alone.

    python benchmarks/kill_shards.py [KILLS]

Each kill waits for a save to begin, and then for up to the time between two saves. It counts only if
the folder is then left with a save that is not finished. The processes are forked from one that has done the imports.
"""

import json
import multiprocessing
import os
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import chdir
from pathlib import Path

import torch

from trainkit.engine.storage.checkpoint import read_checkpoint, with_shards
from trainkit.engine.storage.run_folder import RunFolder
from trainkit.workflows.sweep.children import PRELOADED

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload([*PRELOADED, "torch.distributed.fsdp", "trainkit.workflows.train"])
CONFIG = {
    "data": {"type": "tabular", "train": "rows.csv", "label": "label", "batch_size": 16},
    "model": {"type": "tabular_mlp", "hidden": [256, 256], "dropout": 0.1},
    "trainer": {"strategy": "fsdp", "sharded_checkpoints": True, "checkpoint_every": "1 step", "threads": 1},
    "scheduler": None,
    "extensions": ["ema"],
}


def _train(rank: int, store: Path, overrides: list[str]) -> None:
    import trainkit
    from trainkit.engine.devices.group import join

    os.environ.update(GLOO_SOCKET_IFNAME="lo", TRAINKIT_DEVICE="cpu")
    for stream in (1, 2):
        os.dup2(os.open("output.log", os.O_WRONLY | os.O_APPEND | os.O_CREAT), stream)
    join(init_method=store.as_uri(), rank=rank, world_size=2)
    trainkit.train("run.yaml", overrides, resume=True)


def start(out: Path, steps: int) -> list[multiprocessing.Process]:
    overrides, store = [f"trainer.out={out}", f"trainer.max_steps={steps}"], Path(tempfile.mkdtemp(dir="."), "store")
    processes = [FORKS.Process(target=_train, args=(rank, store.absolute(), overrides)) for rank in range(2)]
    for process in processes:
        process.start()
    return processes


def finish(out: Path, steps: int) -> None:
    for process in start(out, steps):
        process.join()
        assert process.exitcode == 0, Path("output.log").read_text()[-2000:]


def saves(out: Path) -> set[str]:
    return {path.name for path in out.glob("shards/*")}


def kill_in_a_save(out: Path, draw: random.Random) -> str | None:
    """How far that save had come, or None if it had finished."""
    seen, processes, begun = saves(out), start(out, 10**6), []
    while len(begun) < 2:  # the first tells how long one takes
        assert all(process.is_alive() for process in processes), Path("output.log").read_text()[-2000:]
        if new := saves(out) - seen:
            seen, begun = seen | new, [*begun, time.monotonic()]
        time.sleep(0.0005)
    time.sleep(draw.random() ** 2 * (begun[1] - begun[0]))
    for process in draw.sample(processes, 2):
        process.kill()
    for process in processes:
        process.join()
    # Reading a checkpoint verifies its shards, so this raises if one that has its name is not whole.
    whole = [read_checkpoint(path) for path in out.glob("last*.pt")]
    assert whole, "the save before it is lost"
    if not (left := saves(out) - {checkpoint["shards"]["folder"] for checkpoint in whole}):
        return None
    return f"with {len(list(out.glob(f'shards/{max(left)}/*.safetensors')))} of 2 shards there"


def state(out: Path) -> object:
    checkpoint = with_shards(RunFolder(out).read_last()[1], ("model", "resume"))
    resume = checkpoint["resume"]
    moments = [optimizer["state"] for optimizer in resume["learner"]["optimizers"].values()]
    return checkpoint["model"], moments, resume["extensions"]["ema"]


def main(num_kills: int) -> None:
    draw, kills, run = random.Random(0), Counter[str | None](), Path("run")
    rows = [f"{draw.random():.3f},{draw.random():.3f},{draw.choice('ab')}" for _ in range(200)]
    Path("rows.csv").write_text("\n".join(["x,y,label", *rows]))
    Path("run.yaml").write_text(json.dumps(CONFIG))
    while kills.total() - kills[None] < num_kills:
        kills[kill_in_a_save(run, draw)] += 1
    steps = RunFolder(run).read_last()[1]["step"] + 2
    for out in (run, Path("alone")):
        finish(out, steps)
    torch.testing.assert_close(state(run), state(Path("alone")), rtol=0, atol=0)
    print(f"{kills.pop(None, 0)} kills between saves, and {num_kills} during one: {dict(kills)}")
    print(f"At step {steps}, weights, average and Adam's state are identical. {len(saves(run))} saves are kept")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        main(int(sys.argv[1]) if sys.argv[1:] else 50)
