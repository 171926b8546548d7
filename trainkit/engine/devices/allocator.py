"""Tells the C allocator whether to keep a step's freed memory for the next step, or to hand it back to the system."""

import ctypes
import os
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for them


def tune_allocator(is_sharded: bool) -> None:
    """It lasts for the process, and yields to the user's own tuning.

    Fetching memory again can take a quarter of a step. But FSDP's gathered blocks would leave holes in the heap
    that outweigh all that sharding saves.
    """
    is_tuned = any(name.startswith("MALLOC_") or name == "GLIBC_TUNABLES" for name in os.environ)
    if platform.libc_ver()[0] == "glibc" and not is_tuned:
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 2**20 if is_sharded else 2**25)  # the latter is the most that it allows
        libc.mallopt(_TRIM_THRESHOLD, 2**30)
