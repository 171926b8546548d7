"""How large each layer's gradient is, and how far a step moves its weights."""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import Annotated, Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from trainkit.engine.devices.dtensors import whole
from trainkit.engine.options import Globs
from trainkit.engine.update.layers import layers_of
from trainkit.engine.update.nonfinite import dense_values
from trainkit.errors import InputError
from trainkit.registry import register
from trainkit.signature import Count, about
from trainkit.training.triggers import may_fire_at
from trainkit.training.view import TrainerView


@register("extension", "layer_stats")
class LayerStats:
    """Logs each layer's gradient norm, and the size of its update as a share of its weights.

    Both are of the one step at which the trigger fires, so a resume has nothing to restore.
    """

    trigger = "50 steps"

    def __init__(
        self,
        depth: Annotated[Count | None, about("join layers by this many parts of their paths")] = None,
        layers: Annotated[Globs | None, about("globs of parameters, each of which makes one layer")] = None,
    ) -> None:
        self.depth, self.globs = depth, [layers] if isinstance(layers, str) else layers or []
        self._hooks = ExitStack()
        self._step = 0
        self._before: dict[Tensor, Tensor] = {}  # by parameter, as are the norms
        self._gradient_norms: dict[Tensor, Tensor] = {}

    def initialize(self, trainer: TrainerView) -> None:
        self._trainer = trainer
        self._layers = layers_of(trainer.train_step.objective.named_parameters(), self.depth, self.globs, "extensions")
        self._when = trainer.extension_list.trigger_of(self)
        for optimizer in trainer.optimizers:
            if not isinstance(optimizer, Optimizer):
                raise InputError("layer_stats needs optimizers that subclass torch.optim.Optimizer", "extensions")
            self._hooks.enter_context(optimizer.register_step_pre_hook(self._before_update))

    @torch.no_grad()
    def __call__(self, trainer: TrainerView) -> None:
        was_taken = self._step == trainer.step and trainer.totals.num_samples
        for name, parameters in self._layers.items() if was_taken else ():
            if moved := [parameter for parameter in parameters.values() if parameter in self._before]:
                gradients = (self._gradient_norms.get(p, _gradient_norm(p)) for p in moved)
                update = _norm(parameter - self._before[parameter] for parameter in moved)
                trainer.observation[f"grad_norm/{name}"] = _norm(gradients)
                trainer.observation[f"update_ratio/{name}"] = update / _norm(self._before[p] for p in moved)
        self._before, self._gradient_norms = {}, {}

    def finalize(self) -> None:
        self._hooks.close()

    def _before_update(self, optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """Gradients are read now, as an optimizer or an updater may overwrite them. A closure has yet to make them."""
        if self._step != (step := self._trainer.step + 1):
            self._step, self._before, self._gradient_norms = step, {}, {}
        if not may_fire_at(self._when, step):
            return
        has_closure = any(map(callable, [*args[1:], *kwargs.values()]))
        for parameter in self._trainer.train_step.optimizers.parameters(optimizer):
            if parameter.numel() and parameter not in self._before:
                self._before[parameter] = parameter.detach().clone()
                if not has_closure:
                    self._gradient_norms[parameter] = _gradient_norm(parameter)


def _gradient_norm(parameter: Tensor) -> Tensor:
    return _norm([torch.zeros((), device=parameter.device) if parameter.grad is None else dense_values(parameter.grad)])


def _norm(tensors: Iterable[Tensor]) -> Tensor:
    return torch.nn.utils.get_total_norm([whole(torch.linalg.vector_norm(tensor)) for tensor in tensors])
