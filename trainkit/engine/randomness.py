"""The global random generators of Python, NumPy and torch: seeding, saving, and keeping uses apart."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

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


class RandomState:
    """The generators as they are now, the device's included."""

    def __init__(self, device: torch.device = CPU) -> None:
        self.device = device
        self.python = random.getstate()
        self.numpy: Any = np.random.get_state()
        self.torch = {"cpu": torch.get_rng_state()}
        if device.type != "cpu":
            self.torch[device.type] = torch.get_device_module(device).get_rng_state(device)

    def restore(self) -> None:
        random.setstate(self.python)
        np.random.set_state(self.numpy)
        torch.set_rng_state(self.torch["cpu"])
        if self.device.type != "cpu":
            torch.get_device_module(self.device).set_rng_state(self.torch[self.device.type], self.device)

    def has_advanced(self) -> bool:
        """Whether a random number was drawn on the CPU since."""
        then, now = self.state_dict(), RandomState().state_dict()
        is_same = all(then[name] == now[name] for name in ("python", "numpy"))
        return not (is_same and torch.equal(then["torch"]["cpu"], now["torch"]["cpu"]))

    def state_dict(self) -> dict[str, Any]:
        name, keys, *rest = self.numpy  # the restricted loader reads no NumPy array
        return {"python": self.python, "numpy": (name, keys.tolist(), *rest), "torch": self.torch}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.python, self.numpy = state["python"], state["numpy"]
        self.torch |= state["torch"]
        self.restore()


@contextmanager
def isolated(*place: int | str, device: torch.device = CPU) -> Iterator[None]:
    """Inside, random numbers follow from `place` alone. Outside, it is as if none had been drawn."""
    outer, seed = RandomState(device), derive_seed(*place)
    random.seed(seed)
    np.random.seed(seed >> 31)  # torch uses the low bits, and the same seed would give the same numbers
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)
    try:
        yield
    finally:
        outer.restore()
