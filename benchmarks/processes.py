"""How much faster two processes are than one, how much memory FSDP saves each, and how long a save stops them.

    python benchmarks/processes.py [speed] [memory] [saving]

It needs Linux and two idle cores. Each process has one thread.
"""

import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import torch
from torch.utils.data import TensorDataset

ROUNDS = 7
WARM_UP = 4  # steps, in which the heap still grows
VOCABULARY = 256
WAYS = {
    "one process": [],
    "two, ddp": ["trainer.processes=2"],
    "two, fsdp": ["trainer.processes=2", "trainer.strategy=fsdp"],
}
SHARDED = {"two, fsdp, sharded checkpoints": [*WAYS["two, fsdp"], "trainer.sharded_checkpoints=true"]}


def windows(length: int) -> TensorDataset:
    tokens = torch.randint(VOCABULARY, (1024, length + 1), generator=torch.Generator().manual_seed(0))
    return TensorDataset(tokens[:, :-1], tokens[:, 1:])


class Probe:
    """Writes down when each step ended, and this process's peak memory before and after the closing save."""

    def __init__(self) -> None:
        self.ends: list[float] = []

    def initialize(self) -> None:
        self.starting = peak_megabytes()

    def __call__(self, trainer) -> None:
        self.ends.append(time.perf_counter())
        self.training = peak_megabytes()

    def finalize(self, trainer) -> None:
        steps = [end - start for start, end in pairwise(self.ends[WARM_UP - 1 :])]
        found = {
            "step": statistics.mean(steps),
            "stop": max(steps) - statistics.median(steps),
            "starting": self.starting,
            "training": self.training,
            "saving": peak_megabytes(),
            "size": sum(parameter.numel() for parameter in trainer.model.parameters()),
        }
        Path(f"probe.{trainer.rank}.json").write_text(json.dumps(found))


def peak_megabytes() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 2**10


def run(
    way: str, width: int, depth: int, batch_size: int, length: int, steps: int, **trainer: str
) -> list[dict[str, float]]:
    """What each process found."""
    here = Path(__file__).resolve()
    config = {
        "data": {"type": "dataset", "train": {"type": f"{here}:windows", "length": length}, "batch_size": batch_size},
        "model": {"type": "gpt", "vocab_size": VOCABULARY, "embedding_dim": width, "num_layers": depth, "num_heads": 8},
        "loss": {"type": "cross_entropy", "class_dim": -1},
        "optimizer": {"type": "adamw", "lr": 3e-4},
        "trainer": {"max_steps": steps, "threads": 1, "clip_grad_norm": 1, "device": "cpu", **trainer},
        "extensions": [{"type": f"{here}:Probe"}],
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "run.yaml").write_text(json.dumps(config))
        command = [sys.executable, "-m", "trainkit", "train", "run.yaml", *(WAYS | SHARDED)[way]]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return [json.loads(path.read_text()) for path in sorted(Path(folder).glob("probe.*.json"))]


def spread(values: list[float]) -> str:
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def speed_round() -> dict[str, dict[str, float]]:
    def timed(way: str, batch_size: int) -> dict[str, float]:
        return run(way, 256, 4, batch_size, 128, steps=WARM_UP + 16)[0]

    found = {way: timed(way, 32) for way in WAYS}
    with ThreadPoolExecutor(2) as pool:  # what the two cores give when nothing is exchanged
        halves = pool.map(timed, ["one process"] * 2, [16] * 2)
    return found | {"two separate runs of half the batch": max(halves, key=lambda half: half["step"])}


def speed() -> None:
    rounds = [speed_round() for _ in range(ROUNDS)]
    print(f"A GPT of {rounds[0]['one process']['size']:,} parameters, 32 × 128 tokens a step; {ROUNDS} rounds\n")
    print("| | seconds a step | × as fast |\n|---|---|---|")
    for way in rounds[0]:
        times = [found[way]["step"] for found in rounds]
        gains = [found["one process"]["step"] / found[way]["step"] for found in rounds]
        print(f"| {way} | {spread(times)} | {spread(gains)} |", flush=True)


def memory() -> None:
    found = {way: run(way, 768, 16, 2, 32, steps=WARM_UP + 1) for way in WAYS | SHARDED}
    alone = found["one process"][0]
    print(f"\nA GPT of {alone['size']:,} parameters, 2 × 32 tokens a step; peak MB, and that over one process's\n")
    print("| | at the start, by process | in training | with a save |\n|---|---|---|---|")
    for way, processes in found.items():
        peaks = {key: max(process[key] for process in processes) for key in ("training", "saving")}
        cells = [f"{peak:,.0f} ({peak / alone[key]:.2f})" for key, peak in peaks.items()]
        starts = " and ".join(f"{process['starting']:,.0f}" for process in processes)
        print(f"| {way} | {starts} | {' | '.join(cells)} |")


def seconds_to_copy(num_values: int) -> float:
    """Into new memory."""
    values, start = torch.ones(num_values), time.perf_counter()
    values.clone()
    return time.perf_counter() - start


def saving() -> None:
    """Each run saves once while it trains. What is timed is how much longer its longest step is than its median one."""
    torch.set_num_threads(1)
    print("\n| | seconds that a save stops training |\n|---|---|")
    for way in ("two, fsdp", *SHARDED):
        found = run(way, 768, 16, 2, 32, steps=WARM_UP + 6, checkpoint_every=f"{WARM_UP + 2} steps")[0]
        print(f"| {way} | {found['stop']:.2f} |", flush=True)
    print(f"| a copy of one process's share | {seconds_to_copy(3 * int(found['size']) // 2):.2f} |")


if __name__ == "__main__":
    parts = {"speed": speed, "memory": memory, "saving": saving}
    for name in sys.argv[1:] or parts:
        parts[name]()
