"""Trains on a very large table, kills the run, resumes it, and compares it with a run left alone, on Linux.

python -m benchmarks.large_tables.resuming [ROWS]
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.forked import kill_and_resume
from benchmarks.large_tables import files

_CONFIG = """
data: {type: tabular, train: table.csv, dev: 0.0001}
model: tabular_mlp
trainer: {max_steps: 24, checkpoint_every: 5 steps, print_every_step: 1}
"""


def main(size: int) -> int:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        files.write(folder / "table.csv", files.plain, size)
        (folder / "run.yaml").write_text(_CONFIG)
        return kill_and_resume(folder)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 20_000_000))
