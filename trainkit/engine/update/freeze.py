"""`trainer.freeze`: parameters that training leaves as they are."""

from torch import nn

from trainkit.engine.options import Globs
from trainkit.engine.scoring.objective import Objective
from trainkit.engine.update.optimizers import matching
from trainkit.errors import InputError, counted, listed
from trainkit.notes import note


def freeze(objective: Objective, globs: Globs) -> list[nn.Module]:
    """Returns the modules to keep in eval mode: those with only frozen parameters, and all that is in them."""
    named = objective.named_parameters(with_ties=True)
    frozen = {id(named[name].requires_grad_(False)) for name in matching(globs, named, "trainer.freeze")}
    if not (left := [name for name, parameter in named.items() if parameter.requires_grad]):
        raise InputError("leaves no parameter to train", "trainer.freeze")
    note(f"trainer.freeze leaves {counted(len(left), 'tensor')} to train: {listed(left, 4)}")
    still: dict[nn.Module, None] = {}
    for root in (objective.model, *objective.modules.values()):
        for module in root.modules():
            own = {id(parameter) for parameter in module.parameters()}
            if own and own <= frozen:
                still |= dict.fromkeys(module.modules())
    # cuDNN's recurrent layers pass no gradient in eval mode.
    return [module for module in still if not (isinstance(module, nn.RNNBase) and module.dropout == 0)]
