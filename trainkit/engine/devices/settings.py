"""Settings of the whole process, which may be a user's notebook. Each lasts only as long as the work that needs it."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from trainkit.errors import InputError

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for them
_LARGEST_MMAP_THRESHOLD = 2**25


@contextmanager
def torch_settings(threads: int | None = None) -> Iterator[None]:
    """The number of threads is put back whoever changed it, and only if it differs: setting it empties a cache."""
    before = torch.get_num_threads()
    if threads and threads != before:
        torch.set_num_threads(threads)
    try:
        yield
    finally:
        if torch.get_num_threads() != before:
            torch.set_num_threads(before)


@contextmanager
def float32_precision(tf32: bool) -> Iterator[None]:
    """torch has TF32 off for matrix products, and on for cuDNN. Its older switch must agree with the newer ones."""
    cudnn: Any = torch.backends.cudnn
    switch: Any = torch.backends.cuda.matmul if tf32 else cudnn
    before = [(part, part.fp32_precision) for part in ([switch] if tf32 else [cudnn.conv, cudnn.rnn])]
    if all((precision == "tf32") == tf32 for _, precision in before):
        yield
        return
    switch.allow_tf32 = tf32
    try:
        yield
    finally:
        switch.allow_tf32 = not tf32
        for part, precision in before:
            part.fp32_precision = precision


@contextmanager
def deterministic_kernels(is_wanted: bool) -> Iterator[None]:
    if not is_wanted:
        yield
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # read once, at the first product, so it stays
    was_on, only_warned = (
        torch.are_deterministic_algorithms_enabled(),
        torch.is_deterministic_algorithms_warn_only_enabled(),
    )
    timed_kernels, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False
    torch.use_deterministic_algorithms(True)
    try:
        yield
    except RuntimeError as error:
        kernel, found, _ = str(error).partition(" does not have a deterministic implementation")
        if not found:
            raise
        problem = f"torch has no deterministic {kernel} on this device; replace that layer, or set this to false"
        raise InputError(problem, "trainer.deterministic") from error
    finally:
        torch.use_deterministic_algorithms(was_on, warn_only=only_warned)
        torch.backends.cudnn.benchmark = timed_kernels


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
