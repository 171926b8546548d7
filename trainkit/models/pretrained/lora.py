"""Low-rank adapters (Hu et al. 2021), which peft puts in the place of a network's linear layers."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field
from safetensors.torch import save_file
from torch import Tensor, nn

from trainkit.engine.options import Globs
from trainkit.engine.update.optimizers import matching
from trainkit.errors import InputError
from trainkit.hub.repository import Repository, quietly
from trainkit.signature import Count


@dataclass(frozen=True)
class Lora:
    rank: Count = 8
    alpha: Annotated[float, Field(gt=0)] | None = None  # default: twice the rank
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    targets: Globs | None = None  # default: every linear layer below the head
    store: Literal["adapter", "model"] | None = None  # what a checkpoint holds; default: by the task
    base_dtype: Literal["float32", "bfloat16"] = "float32"


def add_lora(network: Any, lora: Lora, with_head: bool) -> None:
    from peft import LoraConfig, inject_adapter_in_model
    from transformers.pytorch_utils import Conv1D

    body = set(network.base_model.modules()) - {network.get_output_embeddings()}  # T5's body is all of it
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


@contextmanager
def adapters_off(network: nn.Module) -> Iterator[None]:
    """peft's own switch would also change which parameters train."""
    scaled = {layer: vars(layer)["scaling"] for layer in network.modules() if "lora_A" in dict(layer.named_children())}
    for layer, scaling in scaled.items():
        vars(layer)["scaling"] = dict.fromkeys(scaling, 0.0)
    try:
        yield
    finally:
        for layer, scaling in scaled.items():
            vars(layer)["scaling"] = scaling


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


def save_adapter(network: Any, folder: Path, base: Repository) -> None:
    """In the files that peft and transformers load."""
    from peft import get_peft_model_state_dict

    (config,) = network.peft_config.values()
    kind = "SEQ_2_SEQ_LM" if network.config.is_encoder_decoder else "CAUSAL_LM"
    about = {"base_model_name_or_path": base.name, "revision": base.revision, "task_type": kind}
    replace(config, **about, inference_mode=True).save_pretrained(folder)
    tensors = get_peft_model_state_dict(network, save_embedding_layers=False)
    named = {f"base_model.model.{name}": tensor for name, tensor in tensors.items()}
    save_file(named, folder / "adapter_model.safetensors", {"format": "pt"})
