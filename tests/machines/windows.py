"""After `install`, trainkit lacks what only POSIX has, and meets Windows' rule for renaming.

The libraries have their own code for Windows, which cannot run here. So they keep what they use: the names are taken
from trainkit alone. A spawned process imports the main script again, and so installs this too.
"""

import builtins
import errno
import multiprocessing
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from types import ModuleType

MODULES = {"fcntl", "resource", "termios", "tty", "pty", "pwd", "grp", "posix", "syslog", "uvloop"}
ABSENT = {
    "os": "fork forkpty register_at_fork setsid setpgid getpgid killpg sysconf statvfs getuid geteuid getgid nice "
    "uname mkfifo wait wait4 pread pwrite fdatasync fchmod chown getloadavg sched_getaffinity posix_fadvise "
    "posix_fallocate sendfile O_NONBLOCK O_NOFOLLOW O_DIRECTORY O_CLOEXEC O_SYNC WNOHANG",
    "signal": "SIGUSR1 SIGUSR2 SIGKILL SIGHUP SIGQUIT SIGPIPE SIGALRM SIGCHLD SIGSTOP SIGWINCH SIG_BLOCK SIG_UNBLOCK "
    "SIG_SETMASK pthread_sigmask pthread_kill sigwait alarm setitimer pause",
}


def _without(module, names):
    copy = ModuleType(module.__name__)
    vars(copy).update({name: value for name, value in vars(module).items() if name not in names})
    return copy


def _only_spawn(method=None):
    if method not in (None, "spawn"):
        raise ValueError(f"cannot find context for {method!r}")
    return multiprocessing.get_context("spawn")


def _refusing_open_files(change):
    """Of those that this process has open, and of folders that hold one."""

    def changed(*paths, **options):
        for handle in [] if options else list(Path("/proc/self/fd").glob("*")):
            with suppress(FileNotFoundError):
                if any(handle.readlink().is_relative_to(Path(path).absolute()) for path in paths):
                    raise PermissionError(errno.EACCES, "it is open", paths[0])
        return change(*paths, **options)

    return changed


def install():
    assert not any(name.startswith("trainkit") for name in sys.modules)
    real_import, seen = builtins.__import__, {}
    for module in (os, signal):
        seen[module.__name__] = _without(module, ABSENT[module.__name__].split())
    seen["multiprocessing"] = _without(multiprocessing, ())
    vars(seen["multiprocessing"]).update(get_context=_only_spawn, get_all_start_methods=lambda: ["spawn"])

    def restricted(name, globals=None, locals=None, fromlist=(), level=0):
        found = real_import(name, globals, locals, fromlist, level)
        if not (globals or {}).get("__name__", "").startswith("trainkit"):
            return found
        if name in MODULES:
            raise ModuleNotFoundError(f"No module named {name!r}")
        return seen.get(name, found)

    builtins.__import__ = restricted
    os.replace, os.rename = map(_refusing_open_files, (os.replace, os.rename))
    multiprocessing.set_start_method("spawn", force=True)
