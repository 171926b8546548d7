"""Muon (Jordan et al. 2024) for a whole model. torch's own takes only matrices, and computes in bfloat16."""

import math
from collections.abc import Callable
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor
from torch.optim.optimizer import Optimizer, ParamsT

from trainkit.registry import register
from trainkit.signature import Count, about

Share = Annotated[float, Field(ge=0, lt=1)]

_QUINTIC = 3.4445, -4.7750, 2.0315  # the authors' polynomial, which brings singular values near 1 in few steps
_ADAMS_SIZE = 0.2  # the usual root mean square of its update (Liu et al. 2025), so that one rate suits both


@register("optimizer", "muon_adamw")
class MuonAdamW(Optimizer):
    """Muon for the weights of linear layers and convolutions, and AdamW for thin ones, biases and norms."""

    needs_whole_tensors = True

    def __init__(
        self,
        params: ParamsT,
        lr: Annotated[float, Field(ge=0)] = 1e-3,
        betas: Annotated[tuple[Share, Share], about("the first is Muon's momentum too")] = (0.9, 0.999),
        eps: Annotated[float, Field(gt=0)] = 1e-8,
        weight_decay: Annotated[float, Field(ge=0)] = 0.0,
        ns_steps: Annotated[Count, Field(le=100), about("of the iteration that makes an update orthogonal")] = 5,
        min_side: Annotated[Count, about("a weight with fewer rows or columns gets AdamW")] = 32,
    ) -> None:
        options = {"betas": betas, "eps": eps, "weight_decay": weight_decay, "ns_steps": ns_steps, "min_side": min_side}
        super().__init__(params, {"lr": lr, **options})

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure and torch.enable_grad()(closure)()
        for group in self.param_groups:
            for weight in (one for one in group["params"] if one.grad is not None):
                is_wide = weight.dim() > 1 and min(len(weight), weight[0].numel()) >= group["min_side"]
                update = (_muon if is_wide else _adam)(weight.grad, self.state[weight], group)
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=group["lr"])
        return loss


def _muon(gradient: Tensor, state: dict[str, Any], group: dict[str, Any]) -> Tensor:
    if not state:
        state["exp_avg"] = torch.zeros_like(gradient)
    momentum = group["betas"][0]
    ahead = gradient.lerp(state["exp_avg"].lerp_(gradient, 1 - momentum), momentum).flatten(1)  # Nesterov's
    size = _ADAMS_SIZE * math.sqrt(max(ahead.shape))
    return orthogonalized(ahead, group["ns_steps"]).mul_(size).reshape(gradient.shape)


def _adam(gradient: Tensor, state: dict[str, Any], group: dict[str, Any]) -> Tensor:
    if not state:
        state |= {"step": 0, "exp_avg": torch.zeros_like(gradient), "exp_avg_sq": torch.zeros_like(gradient)}
    (first, second), state["step"] = group["betas"], state["step"] + 1
    mean = state["exp_avg"].lerp_(gradient, 1 - first) / (1 - first ** state["step"])
    square = state["exp_avg_sq"].lerp_(gradient.square(), 1 - second) / (1 - second ** state["step"])
    update: Tensor = mean.div_(square.sqrt_().add_(group["eps"]))
    return update


def orthogonalized(matrix: Tensor, steps: int) -> Tensor:
    """By the Newton-Schulz iteration, which keeps the singular vectors and moves the singular values towards 1."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalized(matrix.T, steps).T
    linear, cubic, quintic = _QUINTIC
    matrix = matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(steps):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
