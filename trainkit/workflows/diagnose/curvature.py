"""Rates that follow from curvature, which is found by finite differences in the weights."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from trainkit.engine.batches.batch import map_tensors, tensors_in
from trainkit.workflows.diagnose.surface import Surface, Vector, dot, norm


@dataclass(frozen=True)
class Bend:
    """How the gradient changes along a direction, per unit of step."""

    h: Vector
    noise: float  # what rounding alone adds to `h`, as a share of the gradient

    def estimate(self, gradient: Vector, direction: Vector) -> float | str:
        """The rate at which the slope along these parameters' part of the direction reaches zero, or why none."""
        curvature = dot(direction, self.h)
        sizes = {name: step.abs() for name, step in direction.items()}
        if not abs(curvature) > self.noise * dot(sizes, {name: gradient[name].abs() for name in sizes}):
            return "flat"
        slope = dot(direction, gradient)
        return "negative" if curvature < 0 else "uphill" if slope >= 0 else -slope / curvature


def bend_along(surface: Surface, gradient: Vector, direction: Vector) -> Bend:
    """The probe is sized to change the gradient by far more than rounding does, and yet by little."""
    wanted = min(0.3, 4 * surface.epsilon ** (1 / 3))
    probe = rate_to_move(surface, direction, wanted / 4)
    for tries_left in range(4, -1, -1):
        with surface.moved(direction, probe):
            change = {name: values - gradient[name] for name, values in surface.gradient()[1].items()}
        share = norm(change) / norm(gradient)
        if wanted / 3 <= share <= 3 * wanted or not tries_left:
            break
        probe *= min(wanted / share, 30) if 0 < share < math.inf else 30 if share == 0 else 0.01
    return Bend({name: values / probe for name, values in change.items()}, 4 * surface.epsilon / probe)


def gauss_newton_rate(surface: Surface, outputs: list[Any], direction: Vector, slope: float) -> float | None:
    """The slope, over the loss's curvature along the change that the step makes in the model's `outputs`.

    None where the loss does not bend in the output, as an L1 loss and a loss that the model returns do not.
    """
    probe = rate_to_move(surface, direction, surface.epsilon ** (1 / 3))
    for tries_left in range(2, -1, -1):
        with surface.moved(direction, probe):
            changed = detached_outputs(surface)
        pairs = list(zip(_floats(outputs), _floats(changed), strict=True))
        shares = [float((new - old).norm() / old.norm().clamp(min=1e-30)) for old, new in pairs]
        if max(shares, default=1) > min(0.03, 1000 * surface.epsilon) or not tries_left:
            break
        probe *= 20  # the change was lost in rounding
    curvature = 0.0
    for part, output, other in zip(surface.parts, outputs, changed, strict=True):
        along = torch.zeros((), device=surface.train_step.device, requires_grad=True)
        try:
            loss = surface.share(part, _between(output, other, along))
            (first,) = torch.autograd.grad(loss, along, create_graph=True)
            curvature += torch.autograd.grad(first, along)[0].item() / probe**2
        except RuntimeError:  # the loss is linear in the output, or has no second derivative
            return None
    return -slope / curvature if 0 < curvature < math.inf else None


def detached_outputs(surface: Surface) -> list[Any]:
    """Copies, since a model may return a parameter itself."""
    return [map_tensors(_copied, output) for _, output in surface.outputs()]


def _copied(value: Any) -> Any:
    if not isinstance(value, Tensor):
        return value
    dtype = torch.promote_types(value.dtype, torch.float32) if value.is_floating_point() else value.dtype
    return value.detach().to(dtype, copy=True)


def rate_to_move(surface: Surface, direction: Vector, share: float) -> float:
    """The rate that moves these weights by a share of their size, which is taken as at least 0.01 a weight."""
    weights = {name: surface.parameters[name] for name in direction}
    floor = 0.01 * math.sqrt(sum(values.numel() for values in weights.values()))
    return share * max(norm(weights), floor) / norm(direction)


def _floats(value: Any) -> list[Tensor]:
    """Masked scores, which are infinite or nearly so, count as zero."""
    return [t.masked_fill(~(t.abs() < 1e30), 0) for t in tensors_in(value) if t.is_floating_point()]


def _between(old: Any, new: Any, along: Tensor) -> Any:
    changes = iter([after - before for before, after in zip(_floats(old), _floats(new), strict=True)])

    def shifted(value: Any) -> Any:
        return value + along * next(changes) if isinstance(value, Tensor) and value.is_floating_point() else value

    return map_tensors(shifted, old)
