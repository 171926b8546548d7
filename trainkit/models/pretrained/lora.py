"""Low-rank adapters (Hu et al. 2021), which peft puts in the place of a network's linear layers."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field
from torch import Tensor, nn

from trainkit.engine.options import Globs
from trainkit.engine.update.optimizers import matching
from trainkit.errors import InputError
from trainkit.hub.repository import quietly
from trainkit.signature import Count


@dataclass(frozen=True)
class Lora:
    rank: Count = 8
    alpha: Annotated[float, Field(gt=0)] | None = None  # default: twice the rank
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    targets: Globs | None = None  # default: every linear layer below the head


def add_lora(network: Any, lora: Lora, with_head: bool) -> None:
    from peft import LoraConfig, inject_adapter_in_model
    from transformers.pytorch_utils import Conv1D

    body = set(network.base_model.modules())
    head = [p for module in network.modules() if module not in body for p in module.parameters(recurse=False)]
    kinds = (nn.Linear, Conv1D, *[nn.Conv2d] * bool(lora.targets))
    layers = [name for name, module in network.named_modules() if module in body and isinstance(module, kinds)]
    if not (targets := matching(lora.targets, layers, "model.lora.targets") if lora.targets else layers):
        fix = 'name convolutions, as in {targets: "*"}'
        raise InputError(f"this model has no linear layer to adapt; {fix}", "model.lora")
    config = LoraConfig(
        r=lora.rank, lora_alpha=lora.alpha or 2 * lora.rank, lora_dropout=lora.dropout, target_modules=targets
    )
    with quietly("cannot adapt this model", "model.lora"):
        inject_adapter_in_model(config, network)
    for parameter in head if with_head else ():
        parameter.requires_grad_()


def for_adapters_of(own: dict[str, Tensor], offered: dict[str, Tensor]) -> dict[str, Tensor]:
    """An adapted layer's weights have another name. An adapter that found no place would be lost unmerged."""
    if any(".lora_" in name and (name not in own or own[name].shape != one.shape) for name, one in offered.items()):
        fix = "set model.lora as it was, or merge them with `trainkit export --format hf` and name that folder"
        raise InputError(f"it has LoRA adapters that this model lacks; {fix}", "trainer.init_from")
    adapted = {name.replace(".base_layer.", "."): name for name in own}
    return {adapted.get(name, name): tensor for name, tensor in offered.items()}


def merge_lora(network: Any) -> None:
    """Afterwards it is the plain network again."""
    if vars(network).pop("peft_config", None):
        from peft.tuners.lora import LoraLayer

        for name, module in list(network.named_modules()):
            if isinstance(module, LoraLayer):
                module.merge()
                network.set_submodule(name, module.get_base_layer())
