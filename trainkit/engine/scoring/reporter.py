"""`trainkit.report`: values from anywhere inside a step reach its observation."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from trainkit.engine.scoring.objective import Objective
from trainkit.errors import InputError

Sink = Callable[[str, Tensor | float], None]

# Not a context variable: autograd runs backward hooks on threads of its own.
_scopes: list[tuple[dict[int, str], Sink]] = []


def report(values: Mapping[str, Any], module: nn.Module | None = None) -> None:
    """Log numbers or tensors, under the path of `module` if it is given. Outside a run it does nothing."""
    if not _scopes:
        return
    paths, sink = _scopes[-1]
    path = paths.get(id(module))
    for name, value in values.items():
        try:
            number = value.detach().to(torch.float32).mean() if isinstance(value, Tensor) else float(value)
        except (TypeError, ValueError):
            raise InputError(f"trainkit.report takes numbers, and {name} is a {type(value).__name__}") from None
        sink(f"{path}/{name}" if path else name, number)


class Reporter:
    def __init__(self, objective: Objective) -> None:
        self.paths = {id(module): path for path, module in objective.named_modules().items()}

    def into(self, sink: Sink) -> "_Scope":
        return _Scope((self.paths, sink))


class _Scope(tuple[dict[int, str], Sink]):
    def __enter__(self) -> None:
        _scopes.append(self)

    def __exit__(self, *error: Any) -> None:
        _scopes.pop()
