"""Trains on a large corpus, kills the run, resumes it, and compares it with a run left alone, on Linux.

python -m benchmarks.texts.corpus [BYTES]
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.forked import kill_and_resume
from benchmarks.texts.files import write_corpus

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


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 10**9))
