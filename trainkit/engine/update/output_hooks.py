"""Collects the values that `train_minibatch(batch, outputs=...)` asks for."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from trainkit.engine.batches.batch import Batch, map_tensors
from trainkit.engine.scoring.routing import parts_of
from trainkit.errors import InputError, suggest


class OutputHooks:
    """A name is `output`, a key of the output, or a submodule's path."""

    def __init__(self, model: nn.Module, names: Sequence[str]) -> None:
        self.modules, self.names = dict(model.named_modules()), names
        self._by_part: dict[int, dict[str, Any]] = {}  # a micro-batch may run twice, and counts once
        self._layers: dict[str, Any] = {}

    @contextmanager
    def attached(self) -> Iterator[None]:
        with ExitStack() as hooks:
            for name in self.modules.keys() & set(self.names):
                hooks.enter_context(self.modules[name].register_forward_hook(partial(self._keep, name)))
            yield

    def collect(self, batch: Batch, output: Any) -> None:
        """It runs before the update, so an unknown name changes nothing."""
        offered = self._layers | parts_of(output) | {"output": output}
        if missing := [name for name in self.names if name not in offered]:
            fix = suggest(missing[0], filter(None, [*offered, *self.modules]))
            raise InputError(f"the model gave nothing called {missing[0]!r}; {fix}", "outputs")
        self._by_part.setdefault(id(batch), {name: _copied(offered[name]) for name in self.names})

    def values(self) -> dict[str, Any]:
        return dict(_joined(list(self._by_part.values()))) if self._by_part else {}

    def _keep(self, name: str, module: nn.Module, inputs: Any, output: Any) -> None:
        self._layers[name] = _copied(output)  # the next layer may work in place


def _copied(value: Any) -> Any:
    return map_tensors(lambda tensor: tensor.detach().clone() if isinstance(tensor, Tensor) else tensor, value)


def _joined(parts: list[Any]) -> Any:
    first = parts[0]
    if len(parts) == 1:
        return first
    if isinstance(first, Tensor):
        return torch.cat(parts) if first.dim() else torch.stack(parts)
    if isinstance(first, Mapping):
        return {key: _joined([part[key] for part in parts]) for key in first}
    if isinstance(first, tuple):
        return tuple(_joined(list(column)) for column in zip(*parts, strict=True))
    return parts
