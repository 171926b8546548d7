"""A linear layer for each member of an ensemble, in one product."""

import torch
from torch import Tensor, nn

GAIN = 5.0
"""A weight is this many times its parameter. The members then learn at their best pace with Adam's usual rates."""


class MemberLinear(nn.Module):
    """From (members, inputs, batch) to (members, outputs, batch)."""

    def __init__(self, members: int, inputs: int, outputs: int, scale: float = 1.0, bias: Tensor | None = None) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(members, outputs, inputs))
        self.bias = nn.Parameter(torch.zeros(members, outputs, 1))
        nn.init.normal_(self.weight, std=scale / max(inputs, 1) ** 0.5 / GAIN)
        if bias is not None:
            self.bias.detach().copy_(bias[:, None] / GAIN)

    def forward(self, features: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, self.weight, features, beta=GAIN, alpha=GAIN)
