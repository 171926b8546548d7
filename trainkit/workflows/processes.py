"""Runs a piece of work in several processes of this machine, as if it ran in this one."""

import logging
import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch.multiprocessing.spawn import ProcessContext, ProcessExitedException, start_processes

from trainkit.engine.devices.group import is_lost_peer, join
from trainkit.engine.devices.hardware import available_threads
from trainkit.engine.devices.settings import torch_settings
from trainkit.engine.options import Processes
from trainkit.errors import InputError, Interrupted, RunError, explained
from trainkit.launch import TO_GO_ON, fall_silent, launched_rank
from trainkit.signals import blocked_in_new_processes, caught_signals, follow_parent, unblock
from trainkit.signature import Option, checked

Result = TypeVar("Result")

_GRACE_SECONDS = 3.0  # for the others to notice an end by themselves, and close their files
_REPORTED = 75  # the exit status of a process that has left its error in a file


def split_processes(overrides: list[str] | None) -> tuple[int | None, list[str]]:
    """The number that `trainer.processes=N` asks for, and the other overrides."""
    count, rest = None, []
    for override in overrides or []:
        key, _, value = override.partition("=")
        if key == "trainer.processes":
            count = checked({key: Option(key, Processes)}, {key: int(value) if value.isdecimal() else value})[key]
        else:
            rest.append(override)
    return count, rest


def on_processes(count: int | None, work: Callable[[], Result]) -> Result:
    """The first process's result, or the error that came first. Under torchrun, this process is one of them."""
    if launched_rank() is not None or count in (None, 1):
        with torch_settings(available_threads()):
            return work()
    assert count is not None
    stop_requests, stop = multiprocessing.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as name, caught_signals() as received, stop_requests, stop:
        folder, threads = Path(name), max(available_threads() // count, 1)
        with blocked_in_new_processes("spawn"):
            context: Any = start_processes(_work, (count, folder, threads, work, stop_requests), count, join=False)
        first_to_end = _wait(context, received, stop)
        if (folder / "cause").exists():
            error, trace = pickle.loads((folder / "cause").read_bytes())
            if isinstance(error, Interrupted):
                raise Interrupted(next(iter(received), error.signal), error.out)
            raise error from RuntimeError(trace)
        if first_to_end is None:
            return pickle.loads((folder / "result").read_bytes())  # type: ignore[no-any-return]
        if received:  # before the run had anything to save
            raise SystemExit(128 + received[0])
        raise _death(context, first_to_end, folder)


def _wait(context: ProcessContext, received: list[int], stop: Any) -> int | None:
    """Until all have ended. Gives the rank of the first that failed."""
    logger = logging.getLogger("torch.multiprocessing.spawn")
    level, is_passed_on = logger.level, False
    logger.setLevel(logging.ERROR)
    try:
        while not context.join(timeout=0.1, grace_period=_GRACE_SECONDS):
            if received and not is_passed_on:  # not as SIGINT: after the terminal's own, that would be the second
                is_passed_on = True
                stop.send(None)
    except ProcessExitedException as ended:
        return int(ended.error_index)
    finally:
        logger.setLevel(level)
        for process in context.processes:
            process.kill()
            process.join()
    return None


def _death(context: ProcessContext, first_to_end: int, folder: Path) -> RunError:
    statuses = {rank: context.processes[rank].exitcode for rank in (first_to_end, *range(len(context.processes)))}
    for rank, status in statuses.items():
        if status < 0:
            name = signal.Signals(-status).name
            cause = ", as when memory runs out" if name == "SIGKILL" else ""
            return RunError(f"process {rank} was killed by {name}{cause}; {TO_GO_ON}")
        if status != _REPORTED:
            return RunError(f"process {rank} exited early, with status {status}; {TO_GO_ON}")
    return RunError(f"the processes lost touch: {pickle.loads((folder / 'echo').read_bytes())[0]}")


def _work(rank: int, count: int, folder: Path, threads: int, work: Callable[[], Any], stop_requests: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    unblock()
    follow_parent(None if rank else stop_requests)
    os.environ.update(LOCAL_RANK=str(rank), LOCAL_WORLD_SIZE=str(count))
    if loopback := {"linux": "lo", "darwin": "lo0"}.get(sys.platform):
        os.environ.setdefault("GLOO_SOCKET_IFNAME", loopback)
    torch.set_num_threads(threads)
    if rank:
        fall_silent()
    try:
        join(init_method=(folder / "store").as_uri(), rank=rank, world_size=count)
        result = work()
    except (Exception, Interrupted) as error:
        is_ours = isinstance(error, InputError | RunError | Interrupted)
        told = error if is_ours else RunError(f"in process {rank}: {_described(error)}")
        (own := folder / str(rank)).write_bytes(pickle.dumps((told, traceback.format_exc())))
        with suppress(FileExistsError):  # the first one stands
            (folder / ("echo" if is_lost_peer(error) else "cause")).hardlink_to(own)
        sys.stdout.flush()
        os._exit(_REPORTED)  # closing the group in order would wait for the others
    if rank == 0:
        (folder / "result").write_bytes(pickle.dumps(result))


def _described(error: Any) -> str:
    return explained(error).removeprefix("error: ")
