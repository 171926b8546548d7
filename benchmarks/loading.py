"""How the time and memory of loading grow from a file of a fifth of the size to a large one.

    python benchmarks/loading.py

Each figure is for `trainkit train` up to its first step, less the same for a file of 1,000 rows.
"""

import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path


def table(draw: random.Random, size: int) -> Iterator[str]:
    yield ",".join([*(f"x{n}" for n in range(8)), *(f"c{n}" for n in range(4)), "label"])
    for _ in range(size):
        numbers, categories = (f"{draw.random():.4f}" for _ in range(8)), (f"k{draw.randrange(30)}" for _ in range(4))
        yield ",".join([*numbers, *categories, draw.choice("ab")])


def texts(draw: random.Random, size: int) -> Iterator[str]:
    for _ in range(size):
        yield " ".join([draw.choice("01"), *(f"w{int(draw.paretovariate(0.3)) % 99_999}" for _ in range(15))])


CASES = {"tabular": (table, "rows.csv", 1_000_000), "text_classification": (texts, "lines.txt", 500_000)}


def cost(task: str, size: int) -> tuple[float, float]:
    """CPU seconds, and the peak memory in MB."""
    lines, name, _ = CASES[task]
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, name).open("w") as file:
            file.writelines(f"{line}\n" for line in lines(random.Random(0), size))
        Path(folder, "run.yaml").write_text(f"data: {{type: {task}, train: {name}}}\ntrainer: {{max_steps: 1}}")
        command = [sys.executable, "-m", "trainkit", "train", "run.yaml"]
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{task} failed on {size:,} rows")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


if __name__ == "__main__":
    for task, (_, _, size) in CASES.items():
        base, fifth, whole = (cost(task, rows) for rows in (1000, size // 5, size))
        time_ratio, memory_ratio = ((whole[i] - base[i]) / (fifth[i] - base[i]) for i in (0, 1))
        print(
            f"{task}, {size:,} rows: {whole[0]:.0f} CPU seconds and {whole[1]:.0f} MB in all;"
            f" {time_ratio:.1f} times the time and {memory_ratio:.1f} times the memory of a fifth",
            flush=True,
        )
