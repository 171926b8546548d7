"""State that a model carries from one batch to the next, as in truncated backpropagation through time."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from trainkit.engine.batches.batch import Batch, map_tensors
from trainkit.errors import InputError
from trainkit.notes import note

DECLARATION = "carry_across_batches"

Slots = dict[str, tuple[nn.Module, str]]  # a module and the name of its attribute, by path


def advice(module: nn.Module, name: str) -> str:
    return f'set {DECLARATION} = ["{name}"] on {type(module).__name__}'


def declared_slots(model: nn.Module) -> Slots:
    slots: Slots = {}
    for path, module in model.named_modules():
        # Not getattr, as a wrapper may pass on what the module inside it declares.
        names = vars(module).get(DECLARATION, getattr(type(module), DECLARATION, ()))
        for name in [names] if isinstance(names, str) else names:
            if name not in vars(module):
                problem = f"{type(module).__name__}.{DECLARATION} names {name!r}, which is no plain attribute of it"
                raise InputError(f"{problem}; write self.{name} = None in its constructor", "model")
            slots[f"{path}.{name}".lstrip(".")] = module, name
    return slots


class CarriedState:
    """One line of batches, such as training's or a validation's. Each micro-batch has a state of its own.

    The model holds a state only while it runs, so no line sees another's, and running a batch twice changes nothing.
    """

    def __init__(self, slots: Slots) -> None:
        self.slots = slots
        self._size = 0  # of the batch that left the states
        self._states: dict[int, dict[str, Any]] = {}  # by micro-batch, as are the next ones
        self._next: dict[int, dict[str, Any]] = {}

    def run(self, function: Callable[[Batch], Any], parts: Sequence[Batch], size: int, part: Batch) -> Any:
        """On one of the `parts` of a batch of `size`. In a batch of another size, rows continue no earlier ones."""
        index = next(index for index, other in enumerate(parts) if other is part)
        state = _copied(self._states.get(index, {})) if size == self._size else {}
        try:
            self._put(state)
            result = function(part)
            self._next[index] = _copied({path: getattr(*slot) for path, slot in self.slots.items()})
        finally:
            self._put({})
        return result

    def follow(self, function: Callable[[Batch], Any], batch: Batch) -> Any:
        """`run` and `advance`, for a batch in one part."""
        result = self.run(function, [batch], batch.size, batch)
        self.advance(batch.size)
        return result

    def advance(self, size: int) -> None:
        """The batch is done with."""
        self._size, self._states, self._next = size, self._next, {}

    def reset(self) -> None:
        self._size, self._states, self._next = 0, {}, {}

    def state_dict(self) -> dict[str, Any]:
        return {"size": self._size, "states": self._states}

    def load_state_dict(self, state: dict[str, Any], device: torch.device) -> None:
        self._size, self._states = state["size"], map_tensors(lambda tensor: tensor.to(device), state["states"])

    def _put(self, state: dict[str, Any]) -> None:
        for path, (module, name) in self.slots.items():
            setattr(module, name, state.get(path))


def _copied(state: dict[str, Any]) -> dict[str, Any]:
    return dict(map_tensors(lambda value: value.detach().clone() if isinstance(value, Tensor) else value, state))


class LooseTensors:
    """Finds tensors that a model keeps in plain attributes and replaces or changes as it runs."""

    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self._seen: dict[str, str] | None = None

    def changed(self) -> Slots:
        """Since the last call. The first finds none."""
        slots, seen, standard = {}, {}, vars(nn.Module())
        for path, module in self.model.named_modules():
            # weight_norm and pruning compute `weight` afresh from parameters such as `weight_g`.
            computed = {name.rpartition("_")[0] for name, _ in module.named_parameters(recurse=False)}
            for name, value in vars(module).items():
                if name not in standard and name not in computed and (tensors := _float_tensors(value)):
                    key = f"{path}.{name}".lstrip(".")
                    slots[key], seen[key] = (module, name), repr([t.detach().sum().item() for t in tensors])
        before, self._seen = self._seen, seen
        return {} if before is None else {key: slot for key, slot in slots.items() if before.get(key) != seen[key]}

    def note_changes(self) -> bool:
        """Call it after each step until it returns true. The first step may just fill a cache."""
        is_second = self._seen is not None
        for path, (module, name) in self.changed().items():
            if type(module).get_extra_state is nn.Module.get_extra_state:
                note(
                    f"the model keeps `{path}`, a tensor that changes as it runs and is in no state_dict. If the next"
                    f" batch reads it, validating or resuming changes the weights: {advice(module, name)}"
                )
        return is_second


def _float_tensors(value: Any, depth: int = 2) -> list[Tensor]:
    if type(value) is Tensor:
        return [value] if value.is_floating_point() and value.dim() and value.layout is torch.strided else []
    items = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else ()
    return [tensor for item in items for tensor in _float_tensors(item, depth - 1)] if depth else []
