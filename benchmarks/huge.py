"""Whether a dataset of 10 billion samples reaches its first step as soon as one of 10,000, and in the same memory.

    python benchmarks/huge.py [ROUNDS]

It runs `trainkit train` on the example GPT for one step. The tokens are sparse files, which take no room on disk.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

EXAMPLE = Path(__file__).resolve().parents[1] / "configs" / "examples" / "token_gpt.yaml"
SIZES = (10_000, 10_000_000_000)
LENGTH = 64


def cost(num_samples: int) -> tuple[float, float]:
    """CPU seconds, and the peak memory in MB."""
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "tokens.bin").open("wb") as file:
            file.truncate(2 * (num_samples + LENGTH))
        settings = ["data.train.path=tokens.bin", "data.dev=null", f"model.length={LENGTH}", "trainer.max_steps=1"]
        command = [sys.executable, "-m", "trainkit", "train", str(EXAMPLE), *settings]
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"training failed on {num_samples:,} samples")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


if __name__ == "__main__":
    rounds = [[cost(size) for size in SIZES] for _ in range(int(sys.argv[1]) if sys.argv[1:] else 3)]
    for place, name in enumerate(("CPU seconds", "peak MB")):
        small, huge = (statistics.median(run[place] for run in runs) for runs in zip(*rounds, strict=True))
        ratios = [second[place] / first[place] for first, second in rounds]
        print(
            f"{name}: {small:.1f} for {SIZES[0]:,} samples and {huge:.1f} for {SIZES[1]:,};"
            f" ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        )
