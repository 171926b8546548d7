"""Refuses a model that this machine cannot hold, before it has filled the memory or taken minutes to build."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import nn

from trainkit.errors import InputError
from trainkit.system import physical_memory

Built = TypeVar("Built")

_SURELY_FITS = 2**28  # bytes
_USUAL_SIZE = 1024  # of a width, a number of filters and the like
_MOST_TENSORS = 200_000
_MOST_BUILT_IN_TENSORS = 20_000  # which takes thousands of layers
_NO_MEMORY = re.compile("can't allocate memory|out of memory|size calculation overflowed|Overflow when unpacking")


class _TooLargeError(BaseException):
    """No Exception, so that it passes through whatever a constructor catches."""


def built_if_it_fits(build: Callable[[], Built], is_built_in: bool, given: Mapping[str, Any]) -> Built:
    """A built-in model that may be large is first measured without memory, so `build` may be called again.

    `given` has the options that the user set.
    """
    is_usual = all(value <= _USUAL_SIZE for value in _whole_numbers(given))
    memory = machine_memory()
    try:
        if is_built_in:
            if is_usual:  # or a tensor could fill the memory before it becomes a parameter and is counted
                with suppress(_TooLargeError), _at_most(_SURELY_FITS, _MOST_BUILT_IN_TENSORS):
                    return build()
            # What fails only for want of real values says nothing about the size.
            with suppress(Exception), torch.device("meta"), _at_most(memory, _MOST_BUILT_IN_TENSORS, "meta"):
                build()
        with _at_most(memory, _MOST_TENSORS):
            return build()
    except _TooLargeError as error:
        problem = str(error)
    except Exception as error:
        cause = error.__cause__ or error
        if not (isinstance(cause, MemoryError | OverflowError) or _NO_MEMORY.search(str(cause))):
            raise
        problem = _beyond(memory)
    raise InputError(key="model", problem=f"is too large: {problem}", fix="lower its sizes, or its number of layers")


def machine_memory() -> float:
    """In bytes. In a container, its own limit. Windows needs none, as it refuses memory that it does not have."""
    memory = physical_memory() or math.inf
    with suppress(OSError, ValueError):
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return memory


@contextmanager
def _at_most(num_bytes: float, num_tensors: int, device: str = "cpu") -> Iterator[None]:
    """A parameter is counted as it is registered, which is before its memory is touched."""
    sizes: dict[tuple[int, str], int] = {}
    total = 0

    def count(module: nn.Module, name: str, parameter: nn.Parameter) -> None:
        nonlocal total
        if nn.parameter.is_lazy(parameter) or parameter.device.type != device:
            return
        size = parameter.numel() * parameter.element_size()
        total += size - sizes.get((id(module), name), 0)
        sizes[id(module), name] = size
        if total > num_bytes:
            raise _TooLargeError(_beyond(num_bytes))
        if len(sizes) > num_tensors:
            raise _TooLargeError(f"it has over {num_tensors:,} tensors")

    with nn.modules.module.register_module_parameter_registration_hook(count):
        yield


def _whole_numbers(value: Any) -> list[int]:
    if isinstance(value, Mapping | list | tuple):
        items = value.values() if isinstance(value, Mapping) else value
        return [number for item in items for number in _whole_numbers(item)]
    return [value] if isinstance(value, int) else []


def _beyond(memory: float) -> str:
    amount = f"{memory / 2**30:,.0f} GiB of " if math.isfinite(memory) else ""
    return f"its weights do not fit in this machine's {amount}memory"
