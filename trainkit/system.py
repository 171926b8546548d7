"""What only some operating systems have. Each function does the nearest thing on the others.

It asks for a feature and not for the system's name, so that a test can take features away.
"""

import multiprocessing
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import lock_descriptor, unlock_descriptor

NO_FOLLOW = getattr(os, "O_NOFOLLOW", 0)


def start_methods() -> list[str]:
    return multiprocessing.get_all_start_methods() if hasattr(os, "fork") else ["spawn"]


def lead_process_group() -> None:
    """So that the terminal's Ctrl-C passes this process by."""
    if hasattr(os, "setsid"):
        os.setsid()


def kill_process_group(leader: int) -> None:
    """Where there are no groups, the processes that trainkit starts end when they find their parent gone."""
    if hasattr(os, "killpg"):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)


def sync_handle(handle: int) -> None:
    """On macOS, `fsync` leaves the data in the drive's own cache."""
    with suppress(ImportError, AttributeError, OSError):  # a network drive refuses it
        _fcntl().fcntl(handle, _fcntl().F_FULLFSYNC)
        return
    os.fsync(handle)


def sync(path: Path) -> None:
    """Windows cannot open a folder, and syncs a file only if it is open for writing."""
    if (is_folder := path.is_dir()) and not hasattr(os, "O_DIRECTORY"):
        return
    handle = os.open(path, os.O_RDONLY if is_folder else os.O_RDWR)
    try:
        sync_handle(handle)
    finally:
        os.close(handle)


def is_held(handle: int) -> bool:
    """Whether another has the file's lock. NFS allows only a shared lock on a file that is open for reading."""
    try:
        _fcntl().flock(handle, _fcntl().LOCK_SH | _fcntl().LOCK_NB)
    except BlockingIOError:
        return True
    except ImportError:
        if not lock_descriptor(handle, blocking=False):
            return True
        unlock_descriptor(handle)
    return False


def _fcntl() -> Any:
    import fcntl

    return fcntl


def physical_memory() -> int | None:
    """In bytes, where the system tells."""
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else None


def peak_memory() -> int | None:
    """Of this process, in bytes, where the system tells."""
    try:
        import resource
    except ImportError:
        return None
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
