"""Runs trainkit from some checkout, and measures it. The import of torch is left out, since it varies the most."""

import os
import re
import subprocess
import sys
import threading
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parents[2]
_TORCH = "import time, torch, torch._dynamo; print('imported', time.process_time())\n"
TRAINKIT = "from trainkit.cli import main; main()"


class Cost(NamedTuple):
    seconds: float  # of CPU
    megabytes: float  # the most that was not mapped from a file


def cost(code: str, *arguments: str, until: str, folder: Path, checkout: Path = HERE, cache: str = "cache") -> Cost:
    """Up to the first line that matches `until`, where the process is killed."""
    environment = os.environ | {"PYTHONPATH": str(checkout), "TRAINKIT_CACHE": cache, "PYTHONUNBUFFERED": "1"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    process = subprocess.Popen([sys.executable, "-c", _TORCH + code, *arguments], cwd=folder, env=environment, **pipes)
    ended, sizes, lines = threading.Event(), [], []

    def watch() -> None:
        while not ended.wait(0.05):
            sizes.extend(map(int, re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())))

    (watcher := threading.Thread(target=watch)).start()
    for line in process.stdout:
        lines.append(line)
        if re.search(until, line):
            break
    ended.set()
    watcher.join()
    os.kill(process.pid, 9)
    usage = os.wait4(process.pid, 0)[2]
    if not re.search(until, lines[-1]):
        raise RuntimeError(f"{' '.join(arguments)} never printed {until!r}:\n{''.join(lines)}")
    before = float(next(line for line in lines if line.startswith("imported")).split()[1])
    return Cost(usage.ru_utime + usage.ru_stime - before, max(sizes) / 1024)
