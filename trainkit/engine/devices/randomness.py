"""The global random generators of Python, NumPy and torch: seeding, saving, and keeping uses apart."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from trainkit.errors import InputError

CPU = torch.device("cpu")
HostState = tuple[Any, Any]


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

    def __init__(self, device: torch.device = CPU, host: HostState | None = None) -> None:
        self.device = device
        self.python, self.numpy = host or host_state()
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


def host_state() -> HostState:
    """Of Python's and NumPy's generators. Asking for it takes a fifth of a small step."""
    if not isinstance(np.random.get_bit_generator(), np.random.MT19937):  # type: ignore[attr-defined]
        raise InputError("NumPy's global generator was replaced; keep its default, and give your code its own")
    state: Any = np.random.get_state()
    return random.getstate(), (state[0], state[1].tolist(), *state[2:])  # the restricted loader reads no array


class HostWatch:
    """Most models draw from torch alone, so that one `host_state` serves for many steps.

    It is taken before each of the first steps and now and then after those; once it has changed, before every step.
    """

    def __init__(self) -> None:
        self.state, self._num_steps, self._has_changed = host_state(), 0, False
        self._is_fresh = True

    def before_step(self) -> HostState:
        self._is_fresh = self._has_changed or self._num_steps < 10 or self._num_steps % 100 == 0
        if self._is_fresh:
            before, self.state = self.state, host_state()
            self._has_changed |= self._num_steps > 0 and before != self.state
        self._num_steps += 1
        return self.state

    def is_accurate(self) -> bool:
        """Whether `state` is known to be that from just before the latest step."""
        return self._is_fresh or self.state == host_state()


@contextmanager
def isolated(*place: int | str, device: torch.device = CPU) -> Iterator[RandomState]:
    """Inside, random numbers follow from `place` alone. Outside, it is as if none had been drawn."""
    outer, seed = RandomState(device), derive_seed(*place)
    random.seed(seed)
    np.random.seed(seed >> 31)  # torch uses the low bits, and the same seed would give the same numbers
    torch.default_generator.manual_seed(seed)
    others = []
    if device.type == "cuda" and device.index is not None:  # torch seeds the current GPU or all, and no other one
        others = [torch.cuda.get_rng_state(torch.device("cuda", index)) for index in range(torch.cuda.device_count())]
        torch.cuda.manual_seed_all(seed)
    elif device != CPU:
        torch.get_device_module(device).manual_seed(seed)
    try:
        yield outer
    finally:
        for index, state in enumerate(others):
            torch.cuda.set_rng_state(state, torch.device("cuda", index))
        outer.restore()
