"""Settings of the whole process, which may be a user's notebook. Each lasts only as long as the work that needs it."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for them
_LARGEST_MMAP_THRESHOLD = 2**25


@contextmanager
def torch_settings(threads: int | None = None, tf32: bool = False) -> Iterator[None]:
    """The number of threads is put back whoever changed it, and only if it differs: setting it empties a cache."""
    matmul = torch.backends.cuda.matmul
    before, precision = torch.get_num_threads(), matmul.fp32_precision
    if threads and threads != before:
        torch.set_num_threads(threads)
    if tf32 := tf32 and precision != "tf32":
        matmul.allow_tf32 = True
    try:
        yield
    finally:
        if torch.get_num_threads() != before:
            torch.set_num_threads(before)
        if tf32:
            matmul.allow_tf32, matmul.fp32_precision = False, precision


@contextmanager
def onednn(enabled: bool) -> Iterator[None]:
    before, torch.backends.mkldnn.enabled = torch.backends.mkldnn.enabled, enabled  # type: ignore[assignment]
    try:
        yield
    finally:
        torch.backends.mkldnn.enabled = before


@contextmanager
def tuned_allocator(is_sharded: bool) -> Iterator[None]:
    """Keeps a step's freed memory for the next step, unless the user has tuned the allocator.

    Fetching memory again can take a quarter of a step. But FSDP's gathered blocks would leave holes in the heap
    that outweigh all that sharding saves. glibc does not tell its thresholds, so they are left where it moves them
    by itself in a program that frees large blocks.
    """
    is_tuned = any(name.startswith("MALLOC_") or name == "GLIBC_TUNABLES" for name in os.environ)
    if platform.libc_ver()[0] != "glibc" or is_tuned:
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_THRESHOLD, 2**20 if is_sharded else _LARGEST_MMAP_THRESHOLD)
    libc.mallopt(_TRIM_THRESHOLD, 2**30)
    try:
        yield
    finally:
        libc.mallopt(_MMAP_THRESHOLD, _LARGEST_MMAP_THRESHOLD)
        libc.mallopt(_TRIM_THRESHOLD, 2 * _LARGEST_MMAP_THRESHOLD)
        libc.malloc_trim(0)
