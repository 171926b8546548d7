"""Real processes that start at once, as copies of a server that has done the imports.

A new Python spends seconds on importing torch. Each way of starting keeps a test that pays for that: it uses
`subprocess`, or has the mark `cold`.
"""

import contextlib
import functools
import os
import runpy
import signal
import sys
import tempfile
from multiprocessing.connection import Connection
from multiprocessing.context import ForkServerProcess

from tests.support import Result
from trainkit.workflows.sweep import children

children.PRELOADED.append("tests.preloaded")


@functools.cache
def _start_server():
    """Python has one fork server, so it is a sweep's, and begins as a sweep would begin it."""
    blocked = signal.pthread_sigmask(signal.SIG_SETMASK, ())
    try:
        children.Child(int).answer()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


class Fork(ForkServerProcess):
    """Gets the environment, output streams and blocked signals that a spawned process would inherit."""

    streams = (1, 2)

    def start(self):
        _start_server()
        with contextlib.ExitStack() as stack:
            streams = [stack.enter_context(Connection(os.dup(stream))) for stream in self.streams]
            self._inherited = dict(os.environ), streams, signal.pthread_sigmask(signal.SIG_BLOCK, ())
            super().start()

    def run(self):
        environment, streams, blocked = self._inherited
        os.environ.clear()
        os.environ.update(environment)
        for number, stream in enumerate(streams, 1):
            with stream:
                os.dup2(stream.fileno(), number)
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        super().run()


def _run_module(module, *arguments):
    sys.argv = [module, *map(str, arguments)]
    runpy.run_module(module, run_name="__main__", alter_sys=True)


class Python:
    """`python -m MODULE ARGUMENTS`, started in the background. Its output is kept, unless it is given a terminal."""

    def __init__(self, module, *arguments, terminal=None):
        self._files = [tempfile.TemporaryFile("w+") for _ in range(2)]  # noqa: SIM115
        self.process = Fork(target=_run_module, args=(module, *arguments))
        self.process.streams = [terminal or file.fileno() for file in self._files]
        self.process.start()

    def errors(self):
        """What it has written to stderr so far."""
        return os.pread(self._files[1].fileno(), 2**20, 0).decode()

    def finish(self, seconds=240):
        """Waits for the end."""
        try:
            self.process.join(seconds)
            assert self.process.exitcode is not None, "timed out"
        finally:
            self.process.kill()
        with self._files[0] as out, self._files[1] as err:
            out.seek(0)
            err.seek(0)
            return Result(self.process.exitcode, out.read(), err.read())
