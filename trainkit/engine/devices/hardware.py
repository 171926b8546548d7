"""Devices and mixed precision."""

import math
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import torch
from torch import nn

from trainkit.engine.devices.recurrent import adapt_recurrent_layers
from trainkit.engine.devices.settings import onednn
from trainkit.errors import InputError, RunError

_GROW_EVERY = 2000
_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")


def check_device(name: str) -> str:
    pick_device(name)
    return name


def pick_device(name: str) -> torch.device:
    if name == "auto":
        name = os.environ.get("TRAINKIT_DEVICE") or name
    if name == "cpu":
        return torch.device("cpu")
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    if name == "auto":
        name = next(kind for kind, count in counts.items() if count)
    match = re.fullmatch(r"(cuda|mps|cpu)(?::([0-9]{1,3}))?", name)
    if not match:
        raise InputError(f"unknown device {name!r}; choose from auto, cpu, cuda, cuda:N and mps")
    if int(match[2] or 0) >= counts[match[1]]:
        raise InputError(f"this machine has no device {name}; use auto or cpu")
    return torch.device(name)


def place(module: nn.Module, device: torch.device) -> None:
    tensors = [*module.named_parameters(), *module.named_buffers()] if device.type == "mps" else []
    for name in (name for name, tensor in tensors if tensor.dtype is torch.float64):
        raise InputError(f"mps has no float64, which {name} is; make it float32, or use cpu", "trainer.device")
    module.to(device)
    if device.type == "cuda":
        adapt_recurrent_layers(module)


def available_threads() -> int:
    """torch counts the machine's cores, of which a container's quota may allow only a few."""
    with suppress(OSError, ValueError):  # "max" is no number
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        return min(torch.get_num_threads(), math.ceil(quota / period))
    return torch.get_num_threads()


@contextmanager
def memory_advice(option: str, size: int) -> Iterator[None]:
    """Turns running out of memory into a message that names the option to lower."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        is_known_type = isinstance(error, MemoryError | torch.OutOfMemoryError)
        if is_known_type or re.search("out of memory|can't allocate memory", str(error)):
            fix = f"set {option}={size // 2} or lower" if size > 1 else f"{option} cannot go lower"
            raise RunError(f"out of memory with {size} samples at once; {fix}") from error
        raise


class Precision:
    """Autocast, and for fp16 the factor that keeps small gradients from rounding to zero.

    It follows GradScaler's rule. That class is not used because it allows one backward pass per optimizer
    and step, which rules out closures, and leaves skipping to fused optimizers that do not all skip.
    """

    def __init__(self, name: str, device: torch.device, roots: Iterable[nn.Module]) -> None:
        self.dtype = {"fp32": None, "bf16": torch.bfloat16, "fp16": torch.float16}[name]
        self.device = device
        self.scale = 65536.0 if name == "fp16" else 1.0
        self.num_good_steps = 0
        has_lstm = any(isinstance(module, nn.LSTM) for root in roots for module in root.modules())
        self._avoids_onednn = self.dtype and device.type == "cpu" and has_lstm and not _runs_lstm(self.dtype)

    @contextmanager
    def autocast(self) -> Iterator[None]:
        with (
            torch.autocast(self.device.type, self.dtype) if self.dtype else nullcontext(),
            onednn(enabled=False) if self._avoids_onednn else nullcontext(),
        ):
            yield

    def back_off(self) -> bool:
        """Halve the scale after an overflow. False if it is down to 1, so that the scale is not the cause."""
        if self.scale <= 1:
            return False
        self.scale, self.num_good_steps = self.scale / 2, 0
        return True

    def count_good_step(self) -> None:
        if self.dtype is torch.float16:
            self.num_good_steps += 1
            if self.num_good_steps % _GROW_EVERY == 0:
                self.scale *= 2

    def state_dict(self) -> dict[str, Any]:
        return {"scale": self.scale, "num_good_steps": self.num_good_steps} if self.dtype is torch.float16 else {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if state and self.dtype is torch.float16:
            self.scale, self.num_good_steps = state["scale"], state["num_good_steps"]


def _runs_lstm(dtype: torch.dtype) -> bool:
    """Autocast hands an LSTM to oneDNN even on a processor for which oneDNN has no kernel in that precision."""
    lstm = nn.LSTM(1, 1, device="meta").to_empty(device="cpu")  # which draws no random numbers
    with suppress(RuntimeError), torch.autocast("cpu", dtype):
        lstm(torch.zeros(1, 1, 1, device="cpu"))
        return True
    return False
