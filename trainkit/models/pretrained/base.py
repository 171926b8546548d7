"""The frozen base under LoRA: left out of checkpoints, or held in bfloat16."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional


class Omitted:
    """Keeps the base's parameters out of a model's `state_dict`. One that trains, or is loaded, is back in for good."""

    def __init__(self, model: nn.Module, names: Iterable[str]) -> None:
        self.names = set(names)
        model.register_state_dict_post_hook(partial(self._leave_out))  # torch marks a hook, which a method forbids
        model.register_load_state_dict_pre_hook(self._take_in)
        model.register_load_state_dict_post_hook(self._excuse)

    def _leave_out(self, model: nn.Module, state: dict[str, Any], prefix: str, _: Any) -> None:
        self.names -= {name for name, one in model.named_parameters(remove_duplicate=False) if one.requires_grad}
        for name in self.names:
            del state[prefix + name]

    def _take_in(self, model: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
        self.names -= {name.removeprefix(prefix) for name in state}

    def _excuse(self, model: nn.Module, keys: Any) -> None:
        keys.missing_keys[:] = [name for name in keys.missing_keys if name not in self.names]


def hold_in_bfloat16(network: nn.Module) -> None:
    """The frozen matrices alone. Outside autocast, each is widened to float32 only while it is used."""
    from transformers.pytorch_utils import Conv1D

    kinds = nn.Linear | Conv1D | nn.Embedding
    narrow = [one for one in network.modules() if isinstance(one, kinds) and not one.weight.requires_grad]
    weights = {module.weight for module in narrow}
    for parameter in network.parameters():
        parameter.data = parameter.data.to(torch.bfloat16 if parameter in weights else torch.float32)
    for module in narrow:
        if isinstance(module, nn.Embedding):
            module.register_forward_hook(_widened)
        else:
            module.forward = partial(_linear, module, isinstance(module, Conv1D))


def _widened(module: nn.Module, inputs: Any, output: Tensor) -> Tensor:
    return output.float()


def _linear(module: Any, is_transposed: bool, inputs: Tensor) -> Tensor:
    weight = module.weight.T if is_transposed else module.weight
    if torch.is_autocast_enabled(inputs.device.type) or weight.dtype == inputs.dtype:
        return functional.linear(inputs, weight, module.bias)
    product: Tensor = _WideProduct.apply(inputs, weight)  # type: ignore[no-untyped-call]
    return product if module.bias is None else product + module.bias


class _WideProduct(torch.autograd.Function):
    """Keeps the narrow weight for the backward pass, where torch would keep the wide copy."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(weight, inputs if weight.requires_grad else None)
        return functional.linear(inputs, weight.to(inputs.dtype))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None]:
        weight, inputs = context.saved_tensors
        of_weight = None if inputs is None else gradient.flatten(0, -2).T @ inputs.flatten(0, -2)
        return gradient @ weight.to(gradient.dtype), of_weight
