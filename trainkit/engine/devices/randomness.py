"""The global random generators of Python, NumPy and torch: seeding, saving, and keeping uses apart."""

import _random
import ctypes
import hashlib
import random
from collections.abc import Callable, Iterator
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
        self.python = _remembered(random._inst).get(_python_state)
        self.numpy = _remembered(np.random.get_bit_generator()).get(_numpy_state)  # type: ignore[attr-defined]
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


class _Remembered:
    """A generator's state. Asking for it takes a tenth of a small step, so that waits until its memory has changed."""

    def __init__(self, generator: Any) -> None:
        if type(generator) is random.Random:  # the words and the position follow the object's header
            start, size = id(generator) + object.__basicsize__, _random.Random.__basicsize__ - object.__basicsize__
        elif type(generator) is np.random.MT19937:
            start, size = generator.ctypes.state_address, 625 * 4
        else:
            raise InputError("NumPy's global generator was replaced; keep its default, and give your code its own")
        self.memory = (ctypes.c_char * size).from_address(start)
        self.seen: bytes | None = None

    def get(self, ask: Callable[[], tuple[Any, bool]]) -> Any:
        if (now := self.memory.raw) != self.seen:
            self.state, has_spare = ask()
            self.seen = None if has_spare else now  # a spare normal number is used up without a change in that memory
        return self.state


_remembered = lru_cache(2)(_Remembered)  # which keeps each generator alive


def _python_state() -> tuple[Any, bool]:
    state = random.getstate()
    return state, state[2] is not None


def _numpy_state() -> tuple[Any, bool]:
    state: Any = np.random.get_state()
    return (state[0], state[1].tolist(), *state[2:]), bool(state[3])  # the restricted loader reads no array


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
