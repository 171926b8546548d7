"""Runs a function in a process of its own, which cannot outlive the sweep or bring it down."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable
from functools import partial
from multiprocessing import forkserver, util
from pathlib import Path
from typing import Any

from trainkit.errors import InputError, RunError, user_frames
from trainkit.files.writing import writing
from trainkit.registry import KINDS
from trainkit.signals import follow_parent, handled_by
from trainkit.system import NO_FOLLOW, kill_process_group, lead_process_group, start_methods

# What every run would import for itself; the first optimizer brings in torch._dynamo.
PRELOADED = ["torch._dynamo", "tensorboardX", "trainkit.cli", "trainkit.assembly.assemble", *KINDS.values()]
_LONGEST_EXIT = 10.0


class Child:
    """Forked from a server that has imported torch and has done nothing else, so it starts at once and clean.

    Where nothing can fork, it is a new Python.
    """

    def __init__(self, work: Callable[[], Any], log: Path | None = None) -> None:
        if has_server := "forkserver" in start_methods():
            _start_server()
        context: Any = multiprocessing.get_context("forkserver" if has_server else "spawn")
        self.answers, theirs = context.Pipe(duplex=False)
        self._stop_requests, self._stop = context.Pipe(duplex=False)  # both stay open, so that no request can fail
        self._process = context.Process(target=_main, args=(work, theirs, self._stop_requests, log, dict(os.environ)))
        with theirs:
            self._process.start()
        assert self._process.pid
        self._pid = self._process.pid

    def ask_to_stop(self) -> None:
        self._stop.send(None)

    def answer(self) -> Any:
        """Waits for what the function returns. Raises ChildProcessError if the process ended first."""
        try:
            return self.answers.recv()
        except EOFError:
            self._process.join(_LONGEST_EXIT)
            code = self._process.exitcode or 0
            how = f"was killed by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exited with {code}"
            raise ChildProcessError(f"its process {how}") from None
        finally:
            self._process.join(_LONGEST_EXIT)
            self.kill()

    def kill(self) -> None:
        """With whatever it has started, such as loader workers."""
        self._process.kill()
        kill_process_group(self._pid)
        self._process.join()
        for end in (self.answers, self._stop_requests, self._stop):
            end.close()


def in_one_line(error: BaseException) -> str:
    """An exception may not survive the way to another process, so it goes as one line."""
    if isinstance(error, InputError | RunError):
        lines = str(error).splitlines()  # with several processes, they may hold a traceback
        return " ".join(line for line in lines if not line.startswith((" ", "Traceback")))
    places = [f" ({frame.filename}:{frame.lineno})" for frame in user_frames(error)]
    return f"{type(error).__name__}: {error}".partition("\n")[0].removesuffix(": ") + "".join(places[-1:])


def _start_server() -> None:
    """Unless it runs. It has this process's import path, without the working directory that Python would put first."""
    forkserver.set_forkserver_preload(PRELOADED)
    before = dict(os.environ)
    os.environ.update(PYTHONSAFEPATH="1", PYTHONPATH=os.pathsep.join(sys.path))
    try:
        with handled_by(signal.SIG_IGN, signal.SIGINT):  # inherited, or Ctrl-C during its imports shows a traceback
            forkserver.ensure_running()
    finally:
        _set_environment(before)


def _set_environment(variables: dict[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)


def _main(
    work: Callable[[], Any], answers: Any, stop_requests: Any, log: Path | None, environment: dict[str, str]
) -> None:
    lead_process_group()  # Ctrl-C reaches the sweep alone, which passes it on once
    util.register_after_fork(answers, type(answers).close)  # or a loader worker would hide that this process has died
    # A sweep that is killed cannot stop its runs. They end as if killed too, and resume from their last save.
    follow_parent(stop_requests, partial(kill_process_group, 0))
    multiprocessing.set_start_method(None, force=True)  # the user's code gets the platform's, as under `train`
    _set_environment(environment)  # the server's is of the time when it started
    path = log or Path(os.devnull)
    with writing(path):
        output = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | NO_FOLLOW, 0o666)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(output, stream.fileno())
    answers.send(work())
