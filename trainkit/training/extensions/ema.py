"""An exponential moving average of the weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor

from trainkit.engine.devices.dtensors import shard_like
from trainkit.registry import register
from trainkit.signature import about
from trainkit.training.extension_list import CHANGE
from trainkit.training.view import TrainerView


@register("extension", "ema")
class Ema:
    """Averages the weights over steps. The average is what is validated, saved as best and tested."""

    priority = CHANGE

    def __init__(
        self,
        decay: Annotated[float, Field(ge=0, lt=1), about("the share of the old average kept at each step")] = 0.999,
        warmup: Annotated[bool, about("after n steps, a decay of at most (1 + n) / (10 + n)")] = True,
    ) -> None:
        self.decay, self.warmup = decay, warmup
        self.num_updates = 0

    def initialize(self, trainer: TrainerView) -> None:
        self.model = trainer.model
        self.average = {
            name: tensor.detach().to(torch.promote_types(tensor.dtype, torch.float32), copy=True)
            for name, tensor in self._tensors().items()
        }

    @torch.no_grad()
    def __call__(self, trainer: TrainerView) -> None:
        if not trainer.totals.num_samples:  # a skipped step
            return
        self.num_updates += 1
        decay = min(self.decay, (1 + self.num_updates) / (10 + self.num_updates)) if self.warmup else self.decay
        for name, tensor in self._tensors().items():
            self.average[name].lerp_(tensor.to(self.average[name].dtype), 1 - decay)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        tensors = self._tensors()
        own = {name: tensor.detach().clone() for name, tensor in tensors.items()}
        _fill(tensors, self.average)
        try:
            yield
        finally:
            _fill(tensors, own)

    def state_dict(self) -> dict[str, Any]:
        return {"average": self.average, "num_updates": self.num_updates}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        _fill(self.average, state["average"])
        self.num_updates = state["num_updates"]

    def _tensors(self) -> dict[str, Tensor]:
        """The parameters, and the running statistics that must match them. Other buffers stay as they are."""
        running = {n: b for n, b in self.model.named_buffers() if n.endswith(("running_mean", "running_var"))}
        return {name: p for name, p in self.model.named_parameters() if p.is_floating_point()} | running


@torch.no_grad()
def _fill(tensors: dict[str, Tensor], values: dict[str, Tensor]) -> None:
    for name, tensor in tensors.items():
        tensor.copy_(shard_like(tensor, values[name]))
