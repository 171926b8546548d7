"""The options of the loop and of batching, declared once for configs and for Python."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import AfterValidator, ConfigDict, Field, with_config
from torch import Tensor

from trainkit.durations import Interval, Span, Time
from trainkit.engine.devices.hardware import check_device
from trainkit.engine.devices.settings import deterministic_kernels, float32_precision, torch_settings
from trainkit.engine.protocols import Sampler
from trainkit.errors import InputError
from trainkit.files.layout import check_best_name
from trainkit.registry import Component
from trainkit.signature import Count, about, checked, signature_of

MOST_PROCESSES = 256

Processes = Annotated[Count, Field(le=MOST_PROCESSES)]
Globs = str | list[str]
When = Annotated[Interval | Callable[[Any], bool], Component("trigger")]


def _check_iterable(sampler: Any) -> Any:
    if isinstance(sampler, Iterator):
        raise ValueError("can be gone through only once; give a list, or an object whose __iter__ starts again")
    if sampler is not None and (isinstance(sampler, str | Mapping) or not isinstance(sampler, Iterable)):
        raise ValueError("expected one of torch's batch samplers, or anything else that yields lists of indices")
    return sampler.tolist() if isinstance(sampler, np.ndarray | Tensor) else sampler


def _check_sampler(sampler: Any) -> Any:
    if isinstance(sampler, Iterable) and not isinstance(sampler, str | Mapping | Sampler):
        return _check_iterable(sampler)
    if sampler not in (None, "balanced") and not isinstance(sampler, Sampler):
        raise ValueError("expected balanced, a torch sampler, or an object with indices(dataset, epoch, generator)")
    return sampler


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class Watch:
    key: str
    mode: Literal["min", "max"]


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class Frozen:
    params: Globs
    until: Span | None = None


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class WeightSource:
    path: Path
    into: str = ""


@dataclass(frozen=True)
class Batching:
    """How samples become batches. In a config these are keys of `data`."""

    batch_size: Annotated[Count, about("samples per optimizer step")] = 32
    eval_batch_size: Annotated[Count | None, about("default: micro_batch_size, else batch_size")] = None
    shuffle: Annotated[bool, about("a new order each epoch; a stream keeps its own order")] = True
    drop_last: Annotated[bool, about("leave out an epoch's short last batch")] = False
    workers: Annotated[int, Field(ge=0, le=256), about("processes that load batches")] = 0
    target: Annotated[int | str | list[str] | None, about("the target's place in a tuple, or its keys in a dict")] = -1
    collate: Annotated[
        Callable[[list[Any]], Any] | None, Component("function"), about("joins a list of samples into a batch")
    ] = None
    sampler: Annotated[
        Any, AfterValidator(_check_sampler), Component("sampler"), about("balanced, torch's, or your own order")
    ] = None
    batch_sampler: Annotated[
        Any, AfterValidator(_check_iterable), Component("sampler"), about("yields the indices of each training batch")
    ] = None
    batch_tokens: Annotated[Count | None, about("tokens per step, padding included, in place of batch_size")] = None
    max_dev_batches: Annotated[Count | None, about("the most batches that a validation scores")] = None
    start_method: Annotated[
        Literal["fork", "spawn", "forkserver"] | None, about("of the workers; default: fork on Linux, else spawn")
    ] = None

    def __post_init__(self) -> None:
        given = [name for name in ("batch_sampler", "batch_tokens") if getattr(self, name) is not None]
        given += ["drop_last"] * self.drop_last
        if given[:1] == ["batch_sampler"] or (self.batch_tokens and self.is_iterated):
            given += ["sampler"] * (self.sampler is not None)
        if len(given) > 1:
            raise InputError(f"makes the batches itself, so leave out data.{given[1]}", f"data.{given[0]}")

    @property
    def is_iterated(self) -> bool:
        """Whether the order comes from a sampler of torch's kind."""
        return self.batch_sampler is not None or not isinstance(self.sampler, str | Sampler | None)


@dataclass(frozen=True)
class TrainerOptions:
    """The keys of a config's `trainer` section, and the Trainer's keyword arguments."""

    epochs: Annotated[Count | None, about("one epoch if no limit is given")] = None
    max_steps: Annotated[Count | None, about("stop after this many optimizer steps")] = None
    max_time: Annotated[Time | None, about("per invocation; saves, and leaves the run resumable")] = None
    validate: Annotated[bool | None, about("default: true when there is dev data")] = None
    validate_every: Annotated[When, about("the last step is validated too")] = "1 epoch"
    checkpoint_every: Annotated[When | None, about("default: each epoch, and every 10 minutes")] = None
    monitor: Annotated[str | Watch | None, about("default: the first metric, else the loss")] = None
    save_best_dev: Annotated[bool, about("write the weights with the best dev score")] = True
    best_name: Annotated[str, AfterValidator(check_best_name), about("the file that they go to")] = "best.pt"
    print_every_step: Annotated[int, Field(ge=0), about("0 prints no step lines")] = 50
    train_metrics: Annotated[bool, about("score training batches too, as train/NAME")] = False
    writers: Annotated[tuple[Any, ...], Component("writer"), about("more places for progress to go")] = ()
    device: Annotated[str, AfterValidator(check_device), about("auto: $TRAINKIT_DEVICE, or cuda, mps, cpu")] = "auto"
    precision: Annotated[Literal["fp32", "bf16", "fp16"], about("weights stay in float32")] = "fp32"
    tf32: Annotated[bool, about("faster and coarser float32 products and convolutions on CUDA")] = False
    deterministic: Annotated[bool, about("only kernels that give the same bits each time; matters on a GPU")] = False
    compile: Annotated[bool | Literal["cuda_graphs"], about("run training steps through torch.compile")] = False
    threads: Annotated[Annotated[Count, Field(le=1024)] | None, about("of each process; default: its share")] = None
    processes: Annotated[Processes | None, about("on this machine; default: one, or those of torchrun")] = None
    strategy: Annotated[Literal["ddp", "fsdp"], about("fsdp splits the weights among the processes")] = "ddp"
    sharded_checkpoints: Annotated[bool, about("under fsdp, each process saves and loads only its own part")] = False
    activation_checkpointing: Annotated[bool, about("compute each block again in the backward pass")] = False
    blocks: Annotated[Globs | None, about("paths or classes; default: members of a ModuleList or Sequential")] = None
    micro_batch_size: Annotated[Count | None, about("split each batch to save memory")] = None
    clip_grad_norm: Annotated[Annotated[float, Field(gt=0)] | None, about("largest gradient norm")] = None
    on_nonfinite: Annotated[Literal["stop", "skip"], about("for a NaN or infinite loss or gradient")] = "stop"
    skip_limit: Annotated[Count, about("the most steps in a row that may be skipped")] = 10
    init_from: Annotated[Path | WeightSource | None, about("a checkpoint to take weights from")] = None
    freeze: Annotated[str | Frozen | list[str | Frozen] | None, about("globs of parameters to leave alone")] = None
    updater: Annotated[Callable[[Any], Any] | None, Component("updater"), about("your own update step")] = None
    out: Annotated[Path | None, about("default: runs/<config name>/<next number>")] = None

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Those that are settings of the whole process."""
        with torch_settings(self.threads), float32_precision(self.tf32), deterministic_kernels(self.deterministic):
            yield

    @property
    def epoch_limit(self) -> int | None:
        return self.epochs or (None if self.max_steps or self.max_time else 1)

    def total_steps(self, steps_per_epoch: int | None) -> int | None:
        """How long the run is, where that can be known."""
        by_epochs = self.epoch_limit and steps_per_epoch and self.epoch_limit * steps_per_epoch
        return min(filter(None, (by_epochs, self.max_steps)), default=None)


def split_options(given: Mapping[str, Any]) -> tuple[Batching, TrainerOptions]:
    """Check keyword arguments from Python, where both kinds come together."""
    values = checked(signature_of(Batching).options | signature_of(TrainerOptions).options, given)
    batching = {name: values.pop(name) for name in signature_of(Batching).options if name in values}
    return Batching(**batching), TrainerOptions(**values)
