"""Which parameters train: `trainer.freeze`, and whatever the user's code changes later."""

from typing import Any

from torch import nn

from trainkit.engine.options import Frozen
from trainkit.engine.scoring.objective import Objective
from trainkit.engine.update.optimizers import matching
from trainkit.errors import InputError, counted, listed
from trainkit.notes import note


class Freezing:
    """It goes by names, since FSDP replaces the parameters."""

    def __init__(self, objective: Objective, given: str | Frozen | list[str | Frozen] | None) -> None:
        self.objective = objective
        entries = given if isinstance(given, list) else [given] if given else []
        self.stages = [Frozen(entry) if isinstance(entry, str) else entry for entry in entries]
        with_ties, named = objective.named_parameters(with_ties=True), objective.named_parameters()
        self._held: list[set[str]] = []  # by stage, as is the next
        self._to_unfreeze: list[set[str]] = []
        for stage in self.stages:
            picked = {with_ties[name] for name in matching(stage.params, with_ties, "trainer.freeze")}
            held = {name for name, p in named.items() if p in picked}
            # What the model froze, such as the weights under LoRA, stays so, unless the stage names nothing else.
            trainable = {name for name in held if named[name].requires_grad}
            self._held.append(held)
            self._to_unfreeze.append(trainable or {name for name in held if named[name].is_floating_point()})
        self._names: set[str] = set().union(*self._held)
        for name in self._names:
            named[name].requires_grad_(False)
        if self.stages:
            if not (left := [name for name, parameter in named.items() if parameter.requires_grad]):
                raise InputError("leaves no parameter to train", "trainer.freeze")
            note(f"trainer.freeze leaves {counted(len(left), 'tensor')} to train: {listed(left, 4)}")
        self.in_eval_mode = self._wholly_frozen()

    def unfreeze(self, ended: list[int]) -> list[str]:
        """The last of these stages has just ended. Unfreezes, and returns, what no stage holds any longer."""
        held = set().union(*(names for index, names in enumerate(self._held) if index not in ended))
        free = set().union(*(self._to_unfreeze[index] for index in ended)) & self._held[ended[-1]] - held
        named = {name: p for name, p in self.objective.named_parameters().items() if name in free}
        for parameter in named.values():
            parameter.requires_grad_(True)
        return list(named)

    def update_modes(self) -> None:
        """After parameters were frozen or unfrozen."""
        before, self.in_eval_mode = self.in_eval_mode, self._wholly_frozen()
        for module in before ^ self.in_eval_mode:
            module.training = module in before

    def state_dict(self) -> dict[str, Any]:
        return {
            "frozen": [name for name, p in self.objective.named_parameters().items() if not p.requires_grad],
            "in_eval_mode": [path for path, module in self.objective.named_modules().items() if not module.training],
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        frozen, in_eval_mode = set(state["frozen"]), set(state["in_eval_mode"])
        for name, parameter in self.objective.named_parameters().items():
            parameter.requires_grad_(name not in frozen)
        for path, module in self.objective.named_modules().items():
            module.training = path not in in_eval_mode
        self.in_eval_mode = self._wholly_frozen()

    def _wholly_frozen(self) -> set[nn.Module]:
        """The modules whose parameters `trainer.freeze` all names and are still frozen, and all that is in them."""
        named = self.objective.named_parameters()
        frozen = {named[name] for name in self._names if not named[name].requires_grad}
        found: set[nn.Module] = set()
        for module in self.objective.named_modules().values() if frozen else ():
            if (own := set(module.parameters())) and own <= frozen:
                found.update(module.modules())
        return found
