"""Runs trainkit from some checkout, and measures it, on Linux.

Each process is forked from this one, which has imported torch and not trainkit: that import varies the most.
"""

import os
import re
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
import torch._dynamo

HERE = Path(__file__).absolute().parents[1]
ENDED = "^status 0$"


class Cost(NamedTuple):
    seconds: float  # of CPU
    peak: float  # megabytes
    unmapped: float  # the most megabytes that were not mapped from a file
    line: str  # the last that it printed


def command(*arguments: str) -> None:
    from trainkit.cli import main

    try:
        main(list(arguments))
    except SystemExit as stop:
        if stop.code:
            raise RuntimeError(f"status {stop.code}") from None


def cost(work: Callable[[], object], folder: Path, until: str = ENDED, checkout: Path = HERE) -> Cost:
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
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, max(sizes) / 1024, lines[-1].strip())


def kill_and_resume(folder: Path) -> int:
    """The run of its `run.yaml`. Gives the exit status."""
    runs = {
        "cold, killed at step 8": (["trainer.out=killed"], r"step +8\b"),
        "resumed": (["trainer.out=killed", "--resume"], ENDED),
        "warm, left alone": (["trainer.out=whole"], ENDED),
    }
    for name, (arguments, until) in runs.items():
        found = cost(partial(command, "train", "run.yaml", *arguments), folder, until)
        last = torch.load(folder / arguments[0].partition("=")[2] / "last.pt", weights_only=True)
        memory = f"{found.unmapped:.0f} MB not mapped"
        print(f"{name}: {found.seconds:.1f} s, {memory}; saved at step {last['step']}", flush=True)
    resumed, whole = (torch.load(folder / run / "last.pt", weights_only=True)["model"] for run in ("killed", "whole"))
    is_same = all(torch.equal(resumed[name], whole[name]) for name in whole)
    print("the weights are identical" if is_same else "the weights differ")
    return 0 if is_same else 1


def _run(work: Callable[[], object], output: int, folder: Path, checkout: Path) -> None:
    try:
        for number, stream in enumerate((sys.stdout, sys.stderr), 1):
            os.dup2(output, number)
            stream.reconfigure(line_buffering=True)
        os.chdir(folder)
        os.environ["TRAINKIT_CACHE"] = "cache"
        sys.path.insert(0, str(checkout))
        work()
        print("status 0")
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)
