"""Makes cuDNN's recurrent layers behave as the CPU's do."""

from functools import partial
from typing import Any

import torch
from torch import nn


def adapt_recurrent_layers(model: nn.Module) -> None:
    for layer in model.modules():
        if isinstance(layer, nn.RNNBase) and "forward" not in vars(layer):
            layer.forward = partial(_forward, layer)


def _forward(layer: nn.RNNBase, /, *args: Any, **kwargs: Any) -> Any:
    device, dropout, was_training = next(layer.parameters()).device, layer.dropout, layer.training
    if device.type == "cuda" and was_training and dropout and layer.num_layers > 1:
        # cuDNN keeps a generator for dropout that no checkpoint can hold, and seeds it from torch's whenever that
        # has been set, as after a validation. Setting it for each call makes the masks follow from torch's alone.
        torch.cuda.set_rng_state(torch.cuda.get_rng_state(device), device)
    elif device.type == "cuda" and not was_training and torch.is_grad_enabled():
        layer.training, layer.dropout = True, 0.0  # in eval mode, cuDNN passes no gradient
    try:
        return type(layer).forward(layer, *args, **kwargs)
    finally:
        layer.training, layer.dropout = was_training, dropout
