"""A stack of fully connected layers."""

import itertools
from typing import Annotated, Literal

from torch import Tensor, nn

from trainkit.engine.storage.axes import Axes, class_axes
from trainkit.errors import InputError
from trainkit.models.layers.dropout import Dropout, Rate
from trainkit.registry import register
from trainkit.signature import Count, about

_ACTIVATIONS = {"relu": nn.ReLU, "gelu": nn.GELU, "silu": nn.SiLU, "tanh": nn.Tanh}


@register("model", "mlp")
class Mlp(nn.Module):
    """Fully connected layers over a flattened input, with a score a class or a number a target."""

    def __init__(
        self,
        num_features: Count,
        num_classes: Count | None = None,
        num_targets: Count | None = None,
        hidden: Annotated[tuple[Count, ...] | Count, about("the width of each hidden layer")] = (128,),
        activation: Literal["relu", "gelu", "silu", "tanh"] = "relu",
        dropout: Rate = 0.0,
        batch_norm: bool = False,
    ) -> None:
        super().__init__()
        num_outputs = num_targets or num_classes
        if num_outputs is None:
            raise InputError("the data does not say how many outputs mlp needs; set num_classes or num_targets")
        widths = [num_features, *([hidden] if isinstance(hidden, int) else hidden)]
        self.layers = nn.Sequential()
        for before, after in itertools.pairwise(widths):
            linear, norm = nn.Linear(before, after), nn.BatchNorm1d(after) if batch_norm else nn.Identity()
            self.layers.append(nn.Sequential(linear, norm, _ACTIVATIONS[activation](), Dropout(dropout)))
        self.head = nn.Linear(widths[-1], num_outputs)

    def named_axes(self) -> Axes:
        return class_axes("head")

    def forward(self, features: Tensor) -> Tensor:
        output: Tensor = self.head(self.layers(features.reshape(features.shape[0], -1).to(self.head.weight.dtype)))
        return output
