"""Every form of loss, brought to one: named terms, each a total and a count."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import torch
from torch import Tensor, nn

from trainkit.engine.batches.batch import Batch, Weighted, tensors_in
from trainkit.engine.protocols import has_state
from trainkit.engine.scoring.carried import declared_slots
from trainkit.engine.scoring.members import as_samples_of_members
from trainkit.engine.scoring.routing import Routed, as_routed
from trainkit.engine.scoring.shapes import BroadcastGuard, MisfitError, describe
from trainkit.engine.scoring.token_loss import TokenLoss
from trainkit.engine.scoring.torch_losses import Counted, adapt, is_plain_sum, weighted
from trainkit.errors import InputError
from trainkit.notes import note

LOSS = "loss"
"""The name of the weighted sum, and of a term that is the only one."""

_NO_TERMS = {"total", "total_loss", "loss_total", "acc", "accuracy"}


@dataclass(slots=True)
class Term:
    total: Tensor
    count: Tensor | float
    weight: float = 1.0


def _is_count(value: Any) -> bool:
    return value.numel() == 1 and not value.requires_grad if isinstance(value, Tensor) else isinstance(value, Real)


def has_own_loss(model: Any) -> bool:
    return callable(getattr(model, "loss", None))


class Objective:
    def __init__(self, model: nn.Module, loss: Any) -> None:
        if has_own_loss(model) and loss is not None:
            raise InputError(f"{type(model).__name__} has its own loss method; remove one of the two", "loss")
        self.is_own = has_own_loss(model)
        self.is_list = isinstance(loss, list | tuple | Mapping)
        self.parts = [Routed(model.loss, LOSS)] if self.is_own else as_routed("loss", loss)
        for part in self.parts:
            if not callable(part.component) or isinstance(part.component, type):
                raise InputError(f"{part.name} must be an object to call as loss(output, target)", "loss")
        self._functions = [adapt(part.component) for part in self.parts]
        self.model = model
        self.is_split = False
        self.gathers = any(self._declares(part, "gather_batch") for part in self.parts)
        self.carried_slots = declared_slots(model)
        self.token_loss = TokenLoss.of(model)
        self._noted: set[str] = set()
        self._counted: set[str] = set()
        for part in self.parts:
            if is_plain_sum(part.component):
                note(f"{part.name} has reduction: sum, so its logged values grow with the size of a batch, on dev too")

    @property
    def modules(self) -> dict[str, nn.Module]:
        """The losses that may have parameters of their own, by the prefix of those parameters' names."""
        return {
            f"loss.{part.name}" if self.is_list else "loss": part.component
            for part in self.parts
            if isinstance(part.component, nn.Module) and not self.is_own
        }

    def named_parameters(self, with_ties: bool = False) -> dict[str, nn.Parameter]:
        """The model's and the losses'. With `with_ties`, a tied weight is there under each of its names."""
        named = dict(self.model.named_parameters(remove_duplicate=not with_ties))
        known = {id(parameter) for parameter in named.values()}
        for prefix, module in self.modules.items():
            named |= {name: p for name, p in module.named_parameters(prefix) if id(p) not in known}
        return named

    def named_modules(self) -> dict[str, nn.Module]:
        roots = {**self.modules, "": self.model}
        return {path: module for prefix, root in roots.items() for path, module in root.named_modules(prefix=prefix)}

    @property
    def has_one_term(self) -> bool:
        """Known before it has run only of torch's own losses."""
        return len(self.parts) == 1 and self._functions[0] is not self.parts[0].component

    @property
    def scores_whole_batches(self) -> bool:
        """Whether a score depends on which samples share a batch, so that evaluation must not split one."""
        return self.gathers or bool(self.carried_slots)

    def allow_splitting(self, key: str) -> None:
        """A batch will come in parts, because of the option `key`."""
        if self.gathers:  # the losses never see the parts
            return
        for part in self.parts:
            if self._declares(part, "batch_coupled") or is_plain_sum(part.component):
                raise InputError(
                    f"the loss {part.name} depends on the batch as a whole (batch_coupled, or reduction: sum),"
                    " so a batch cannot be split; leave this out, or set gather_batch = True on the loss if the"
                    " model's output has a row for each sample",
                    key,
                )
        self.is_split = True

    def _declares(self, part: Routed, flag: str) -> bool:
        holders = (part.component, self.model) if self.is_own else (part.component,)
        functions = [holder.func for holder in holders if isinstance(holder, partial)]  # given options by a config
        return any(getattr(holder, flag, False) for holder in (*holders, *functions))

    def __call__(self, output: Any, batch: Batch) -> dict[str, Term]:
        output, batch = as_samples_of_members(output, batch)
        terms: dict[str, Term] = {}
        for part, function in zip(self.parts, self._functions, strict=True):
            picked, target, num_left = part.select(output, batch.target)
            if num_left == 0:  # the sum of nothing keeps the graph, so that gradients are zero and not absent
                result: Any = (sum(tensor.sum() for tensor in tensors_in(picked)), 0)
            elif type(batch.target) is Weighted:
                by_weights = partial(weighted, part.component, function, part.sample_weights(batch.target))
                result = call_checked(part.name, by_weights, picked, target, guard=function is part.component)
            else:
                result = call_checked(part.name, function, picked, target, guard=function is part.component)
                if self.token_loss:
                    result = self.token_loss.counted(result, output, batch)
            name = part.name if self.is_list or part.route.name else LOSS
            found = self.terms_of(result, batch.size if num_left is None else num_left, name, part.weight)
            if terms and (twice := terms.keys() & found.keys()):
                raise InputError(f"two terms are called {min(twice)}; give each its own name", "loss")
            terms |= found
        return terms

    def terms_of(self, result: Any, size: int, name: str = LOSS, weight: float = 1.0) -> dict[str, Term]:
        """In a dict that has the key `loss`, that is the sum already, and the other terms are only logged."""
        if type(result) is Counted:
            return {name: Term(*result, weight)}
        if not isinstance(result, Mapping):
            return {name: self._term(result, size, name, weight)}
        if LOSS not in result and len(result) > 1 and (odd := result.keys() & _NO_TERMS):
            self._note(f"the loss is the sum of all its keys, {min(odd)} too; to minimize one alone, call it loss")
        return {
            name if key == LOSS else str(key): self._term(
                value, size, str(key), weight if key == LOSS or LOSS not in result else 0.0
            )
            for key, value in result.items()
        }

    def _term(self, result: Any, size: int, name: str, weight: float) -> Term:
        values, count = result if isinstance(result, tuple) and len(result) == 2 else (result, None)
        if isinstance(values, int | float):
            values = torch.tensor(float(values))
        if not isinstance(values, Tensor) or not (count is None or _is_count(count)):
            raise InputError(
                f"{name} is {describe(result)}; return a tensor, (total, count) with a count that needs no gradient,"
                " or a dict of these. To log more, return {'loss': loss, 'other': value}",
                "loss",
            )
        if count is not None and not values.dim() and name not in self._counted:
            self._counted.add(name)  # once, as reading a count makes a GPU wait
            if float(count) % 1:
                note(f"{name} gives a pair, so the first is divided by the second as its count, {float(count):.3g}")
        if values.dtype is torch.float16:
            self._note(f"{name} is computed in float16, which overflows above 65504; call .float() on its inputs")
        is_total = values.dtype is torch.float32 and not values.dim()
        total = values if is_total else values.sum(dtype=torch.promote_types(values.dtype, torch.float32))
        if count is not None:
            return Term(total, count.detach().reshape(()) if isinstance(count, Tensor) else float(count), weight)
        if values.dim():
            return Term(total, values.numel(), weight)
        if self.is_split and weight:
            self._note(
                f"{name} is a scalar, so it is taken as a mean over the samples of each part of a batch;"
                " if it is a mean over something else, such as tokens, return (total, count)"
            )
        return Term(total * size, size, weight)

    def _note(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            note(text)

    def state_dict(self) -> dict[str, Any]:
        return {part.name: part.component.state_dict() for part in self._stateful()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for part in self._stateful():
            if part.name in state:
                part.component.load_state_dict(state[part.name])

    def _stateful(self) -> list[Routed]:
        return [part for part in self.parts if has_state(part.component) and not self.is_own]


def call_checked(name: str, function: Any, output: Any, target: Any, guard: bool = True) -> Any:
    """Call a loss or a metric's update. Whatever goes wrong in it, the message has both shapes."""
    try:
        if guard and BroadcastGuard.is_needed(output, target):
            with BroadcastGuard(output, target):
                return function(output, target)
        return function(output, target)
    except MisfitError as error:
        raise InputError(f"{name}: {error}") from None
    except Exception as error:
        error.add_note(f"in {name}, with the output {describe(output)} and the target {describe(target)}")
        raise
