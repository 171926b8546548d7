"""Runs contestants in processes of their own, and gives each in turn the machine for one round."""

import multiprocessing
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

_PAUSE = 0.03  # threads spin for a moment after their last work


@dataclass(frozen=True)
class Settings:
    device: str
    rounds: int
    threads: int
    quick: bool
    cpu_time: bool
    full: bool = False


class Lap(NamedTuple):
    seconds: float
    training: float  # the part of it before validating and saving
    score: float | None


@dataclass
class Result:
    laps: list[Lap] = field(default_factory=list)
    megabytes: float = 0.0
    gpu_megabytes: float = 0.0
    score: float | None = None

    @property
    def times(self) -> list[float]:
        """The first round warms up."""
        return [lap.seconds for lap in self.laps[1:]]


class Clock:
    """A contestant calls `start` when it is built, and `lap` after each round. Both return at its next turn."""

    def __init__(self, connection: Connection, settings: Settings) -> None:
        self.connection, self.device = connection, settings.device
        self._now = time.process_time if settings.cpu_time else time.perf_counter
        self.waited, self._started = 0.0, 0.0
        self._training: float | None = None

    def start(self) -> None:
        self._wait_after(None)

    def trained(self) -> None:
        self._training = self._seconds()

    def lap(self, score: float | None = None) -> None:
        seconds = self._seconds()
        self._wait_after(Lap(seconds, self._training or seconds, score))

    def _seconds(self) -> float:
        if self.device.startswith("cuda"):
            torch.cuda.synchronize(self.device)
        return self._now() - self._started

    def _wait_after(self, message: Lap | None) -> None:
        before = time.perf_counter()
        self.connection.send(message)
        self.connection.recv()
        self.waited += time.perf_counter() - before
        self._started, self._training = self._now(), None


Contestant = Callable[[Clock], nn.Module]
"""Picklable. It trains in an empty working directory, and returns its model."""


def race(
    contestants: dict[str, Contestant],
    num_laps: int,
    settings: Settings,
    score: Callable[[dict[str, Any]], float] | None = None,
) -> dict[str, Result]:
    """`score` is given each contestant's last weights."""
    context, names = multiprocessing.get_context("spawn"), list(contestants)
    results = {name: Result() for name in names}
    with tempfile.TemporaryDirectory() as root:
        folders = {name: Path(root, str(number)) for number, name in enumerate(names)}
        connections, processes = {}, []

        def receive(name: str) -> Any:
            try:
                return connections[name].recv()
            except (EOFError, ConnectionError):
                raise RuntimeError(f"{name} failed:\n{(folders[name] / 'output').read_text()[-4000:]}") from None

        def turn(name: str) -> Any:
            time.sleep(_PAUSE)
            connections[name].send(None)
            return receive(name)

        try:
            for name, folder in folders.items():
                folder.mkdir()
                (folder / "output").touch()
                torch.save(contestants[name], folder / "contestant.pt")
                connections[name], theirs = context.Pipe()
                processes.append(context.Process(target=_compete, args=(folder, theirs, settings)))
                processes[-1].start()
                theirs.close()
            for name in names:
                receive(name)
            for number in range(num_laps):
                first = number % len(names)
                for name in names[first:] + names[:first]:
                    results[name].laps.append(turn(name))
            for name, result in results.items():
                result.megabytes, result.gpu_megabytes = turn(name)
                result.score = score and score(torch.load(folders[name] / "weights.pt"))
        finally:
            for process in processes:
                process.kill()
                process.join()
    return results


def _compete(folder: Path, connection: Connection, settings: Settings) -> None:
    os.chdir(folder)
    with Path("output").open("w") as output:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(output.fileno(), stream.fileno())
    torch.set_num_threads(settings.threads)
    torch.manual_seed(0)
    clock, monotonic = Clock(connection, settings), time.monotonic
    time.monotonic = lambda: monotonic() - clock.waited  # or what saves by the clock would count the others' turns
    model = torch.load("contestant.pt", weights_only=False)(clock)
    # Not getrusage, whose peak starts from that of the parent.
    kilobytes = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    on_gpu = torch.cuda.max_memory_allocated(settings.device) if settings.device.startswith("cuda") else 0
    torch.save(model.state_dict(), "weights.pt")
    connection.send((kilobytes / 2**10, on_gpu / 2**20))
