"""Dropout that draws a quarter of the random numbers, which are most of its cost on a CPU."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from trainkit.models.layers.cpu import is_eager_on_cpu

Rate = Annotated[float, Field(ge=0, lt=1)]

_LEVELS = 2**16


def dropout(values: Tensor, rate: float, training: bool) -> Tensor:
    """On a CPU one draw of 64 bits serves four values, so the rate is rounded down to a multiple of 1/65,536."""
    if not training or not rate:
        return values
    if not is_eager_on_cpu(values):
        return functional.dropout(values, rate)
    draws = torch.empty(values.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
    noise, dropped = draws.view(torch.int16)[: values.numel()].view(values.shape), int(rate * _LEVELS)
    return values * noise.ge_(dropped - _LEVELS // 2).to(values.dtype).mul_(_LEVELS / (_LEVELS - dropped))


class Dropout(nn.Dropout):
    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p, self.training)
