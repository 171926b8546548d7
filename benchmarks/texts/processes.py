"""Runs trainkit from some checkout, and measures it.

Each process is forked from this one, which has imported torch and not trainkit: that import varies the most.
"""

import os
import re
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch._dynamo  # noqa: F401

HERE = Path(__file__).parents[2]


class Cost(NamedTuple):
    seconds: float  # of CPU
    megabytes: float  # the most that was not mapped from a file


def command(*arguments: str) -> None:
    from trainkit.cli import main

    try:
        main(list(arguments))
    except SystemExit as stop:
        print("status", stop.code or 0)


def cost(work: Callable[[], None], until: str, folder: Path, checkout: Path = HERE) -> Cost:
    """Up to the first line that matches `until`, where the process is killed."""
    reader, writer = os.pipe()
    if not (pid := os.fork()):
        _run(work, writer, folder, checkout)
    os.close(writer)
    ended, sizes, lines = threading.Event(), [0], [""]

    def watch() -> None:
        while not ended.wait(0.05):
            sizes.extend(map(int, re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())))

    (watcher := threading.Thread(target=watch)).start()
    with os.fdopen(reader) as output:
        while not re.search(until, lines[-1]) and (line := output.readline()):
            lines.append(line)
        os.kill(pid, signal.SIGKILL)
    ended.set()
    watcher.join()
    usage = os.wait4(pid, 0)[2]
    if not re.search(until, lines[-1]):
        raise RuntimeError(f"{work} never printed {until!r}:\n{''.join(lines)}")
    return Cost(usage.ru_utime + usage.ru_stime, max(sizes) / 1024)


def _run(work: Callable[[], None], output: int, folder: Path, checkout: Path) -> None:
    try:
        for number, stream in enumerate((sys.stdout, sys.stderr), 1):
            os.dup2(output, number)
            stream.reconfigure(line_buffering=True)
        os.chdir(folder)
        os.environ["TRAINKIT_CACHE"] = "cache"
        sys.path.insert(0, str(checkout))
        work()
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)
