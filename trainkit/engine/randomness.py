"""The global random generators of Python, NumPy and torch: seeding, saving, and keeping uses apart."""

import ctypes
import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from trainkit.errors import InputError

CPU = torch.device("cpu")


def derive_seed(*place: int | str) -> int:
    """A seed that depends only on a place in the run, such as (seed, "batch", epoch, index)."""
    return int.from_bytes(hashlib.blake2b(repr(place).encode(), digest_size=8).digest()) >> 1


def generator_for(*place: int | str) -> torch.Generator:
    return torch.Generator().manual_seed(derive_seed(*place))


def seed_all(seed: int) -> None:
    """As a training script would."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.manual_seed(seed)


def seed_process(seed: int, rank: int, step: int) -> None:
    """Or all processes would drop the same units."""
    seed_all(derive_seed(seed, "process", rank, step))


class RandomState:
    """The generators as they are now, the device's included."""

    def __init__(self, device: torch.device = CPU) -> None:
        self.device = device
        self.python = random.getstate()
        self.numpy = _numpy_state()
        self.torch = {"cpu": torch.default_generator.get_state()}
        if device != CPU:
            self.torch[device.type] = torch.get_device_module(device).get_rng_state(device)

    def restore(self) -> None:
        random.setstate(self.python)
        np.random.set_state(self.numpy)
        torch.set_rng_state(self.torch["cpu"])
        if self.device != CPU:
            torch.get_device_module(self.device).set_rng_state(self.torch[self.device.type], self.device)

    def has_advanced(self) -> bool:
        """Whether a random number was drawn on the CPU since."""
        then, now = self.state_dict(), RandomState().state_dict()
        is_same = all(then[name] == now[name] for name in ("python", "numpy"))
        return not (is_same and torch.equal(then["torch"]["cpu"], now["torch"]["cpu"]))

    def state_dict(self) -> dict[str, Any]:
        return {"python": self.python, "numpy": self.numpy, "torch": self.torch}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.python, self.numpy = state["python"], state["numpy"]
        self.torch |= state["torch"]
        self.restore()


_last_numpy: list[Any] = [None, None]  # the generator's memory, and its state then


@lru_cache(1)
def _memory_of(generator: np.random.BitGenerator) -> "ctypes.Array[ctypes.c_char]":
    if type(generator) is not np.random.MT19937:
        raise InputError("NumPy's global generator was replaced; keep its default, and give your code its own")
    return (ctypes.c_char * (625 * 4)).from_address(generator.ctypes.state_address)  # 624 words and a position


def _numpy_state() -> Any:
    """Asking NumPy takes a fifth of a small step, so it is asked only when the generator's memory has changed."""
    memory = _memory_of(np.random.get_bit_generator()).raw  # type: ignore[attr-defined]
    if memory != _last_numpy[0]:
        state: Any = np.random.get_state()
        name, keys, position, has_spare, spare = state
        # A spare normal number is used up without a change in that memory. The restricted loader reads no array.
        _last_numpy[:] = None if has_spare else memory, (name, keys.tolist(), position, has_spare, spare)
    return _last_numpy[1]


@contextmanager
def isolated(*place: int | str, device: torch.device = CPU) -> Iterator[RandomState]:
    """Inside, random numbers follow from `place` alone. Outside, it is as if none had been drawn."""
    outer, seed = RandomState(device), derive_seed(*place)
    random.seed(seed)
    np.random.seed(seed >> 31)  # torch uses the low bits, and the same seed would give the same numbers
    torch.default_generator.manual_seed(seed)
    if device != CPU:
        torch.get_device_module(device).manual_seed(seed)
    try:
        yield outer
    finally:
        outer.restore()
