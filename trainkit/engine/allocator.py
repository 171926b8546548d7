"""Keeps the C allocator from handing a step's memory back to the system, only to fetch it again for the next."""

import ctypes
import os
import platform
from functools import cache

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for them


@cache
def keep_freed_memory() -> None:
    """The page faults can take a quarter of a step. It lasts for the process, and yields to the user's own tuning."""
    is_tuned = any(name.startswith("MALLOC_") or name == "GLIBC_TUNABLES" for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not is_tuned:
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 2**25)  # the most that it allows
        libc.mallopt(_TRIM_THRESHOLD, 2**30)
