"""The processes that run one experiment together. With one process, nothing here costs anything."""

import atexit
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed

from trainkit.durations import Duration
from trainkit.engine.devices.internals import default_store
from trainkit.errors import InputError, RunError
from trainkit.launch import launched_rank
from trainkit.notes import silence
from trainkit.streams import stdout_to_stderr

Value = TypeVar("Value")

_LONGEST_REPORT = timedelta(seconds=30)
_channel: "distributed.ProcessGroup | None" = None  # for the methods of Group; None in a group that the user opened


@dataclass(frozen=True)
class Group:
    """Every process must call the same methods in the same order, but for `share`."""

    rank: int = 0
    size: int = 1
    is_sharded: bool = False  # each holds a part of the weights, so none can run the model without the others

    @property
    def is_first(self) -> bool:
        """The one that prints and writes."""
        return self.rank == 0

    def gather(self, value: Value) -> list[Value]:
        """Each process's value, by rank."""
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value, _channel)
        return values

    def any(self, flag: bool) -> bool:
        return flag if self.size == 1 else self.any_of([flag])[0]

    def any_of(self, flags: list[bool]) -> list[bool]:
        """For each flag, whether any process has set it."""
        counts = torch.tensor(flags, dtype=torch.int32)
        if self.size > 1:
            distributed.all_reduce(counts, group=_channel)
        return counts.bool().tolist()

    def wait(self) -> None:
        """Until all processes are here."""
        self.any(False)

    def first_of(self, value: Value | None) -> Value | None:
        """The value of the first process that has one."""
        if self.size == 1 or not self.any(value is not None):
            return value
        return next(found for found in self.gather(value) if found is not None)

    def from_first(self, function: Callable[[], Value]) -> Value:
        """Call it in the first process alone, and give all the result. Only the first needs to see the run folder."""
        if self.size == 1:
            return function()
        box: list[Any] = [function() if self.is_first else None]
        distributed.broadcast_object_list(box, src=0, group=_channel)
        return box[0]  # type: ignore[no-any-return]

    def share(self, num_samples: int, batch_size: int) -> slice:
        """This process's part of a batch. The first's is the largest, and those at the end may be empty.

        A short batch goes to fewer processes, so that none is left with one sample for BatchNorm.
        """
        least = 2 if batch_size >= 2 * self.size else 1
        count = max(min(self.size, num_samples // least), 1)
        start, stop = (min(-(-num_samples * rank // count), num_samples) for rank in (self.rank, self.rank + 1))
        return slice(start, stop)


ALONE = Group()


def join(**rendezvous: Any) -> Group:
    """The group that this process was started in. Decisions travel over gloo, also where tensors take NCCL."""
    global _channel
    if (rendezvous or launched_rank() is not None) and not distributed.is_initialized():
        has_gpus = torch.cuda.is_available() and distributed.is_nccl_available()
        if has_gpus:
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count())
        timeout = _timeout()
        with stdout_to_stderr():  # in torch 2.10, gloo announces each connection
            backend = "cpu:gloo,cuda:nccl" if has_gpus else "gloo"
            distributed.init_process_group(backend, timeout=timeout, **rendezvous)
            _channel = distributed.new_group(backend="gloo", timeout=timeout)
        atexit.register(_leave)
    if not (distributed.is_available() and distributed.is_initialized()):
        return ALONE
    if distributed.get_backend() == "nccl":
        raise InputError("the open process group has no CPU backend; open it with cpu:gloo,cuda:nccl, or not at all")
    if distributed.get_rank():
        silence()
    return Group(distributed.get_rank(), distributed.get_world_size())


def _timeout() -> timedelta:
    """The longest that one process waits for another."""
    given = os.environ.get("TRAINKIT_TIMEOUT") or "30 minutes"
    try:
        return timedelta(seconds=Duration.parse(given, ("seconds",)).amount)
    except InputError as error:
        raise InputError(f"TRAINKIT_TIMEOUT: {error}") from None


def _leave() -> None:
    """gloo's threads need the GIL to drop their last tensors. One that gets it while Python shuts down aborts.

    torch keeps references to the default group, so its threads cannot be joined. The last messages of a run
    therefore go through a group that only this module holds, and dropping that waits for its threads to end.
    """
    global _channel
    if distributed.is_initialized():
        distributed.destroy_process_group()
    _channel = None


def is_lost_peer(error: BaseException) -> bool:
    """Whether the error only echoes the end of another process."""
    return isinstance(error, distributed.DistError) or (type(error) is RuntimeError and "/gloo/" in str(error))


def claim_error_report() -> bool:
    """True in the first process to fail, or in all if the launcher's store cannot be asked.

    The others return once that one is about to exit, since a launcher ends them all when one has ended.
    """
    key = f"trainkit/failed/{os.environ.get('TORCHELASTIC_RESTART_COUNT')}"
    try:
        if (store := default_store()) is None:
            return True
        if store.add(key, 1) == 1:
            atexit.register(_announce, store, f"{key}/reported")
            return True
    except (RuntimeError, ValueError):
        return True
    with suppress(RuntimeError):  # the store has gone with the process that kept it
        store.wait([f"{key}/reported"], _LONGEST_REPORT)
    return False


def _announce(store: Any, key: str) -> None:
    with suppress(RuntimeError):
        store.set(key, "yes")


def check_devices(device: torch.device) -> None:
    """Each process needs a GPU to itself, or they all use the CPU."""
    if device.type == "mps" or device.index is not None:
        problem = f"several processes cannot share {device}; use cuda, which gives each its own, or cpu"
        raise InputError(problem, "trainer.device")
    here, count = int(os.environ.get("LOCAL_WORLD_SIZE", "1")), torch.cuda.device_count()
    if device.type == "cuda" and here > count:
        raise InputError(f"{here} processes need a GPU each, and this machine has {count}", "trainer.processes")


class SharedError(RunError):
    """Every process raises it at the same point, so they can still save together."""
