"""The part of a transformer's block that works on each token by itself."""

from torch import nn


def feed_forward(width: int) -> nn.Sequential:
    return nn.Sequential(
        nn.LayerNorm(width),
        nn.Linear(width, 4 * width, bias=False),
        nn.ReLU(),
        nn.Linear(4 * width, width, bias=False),
    )
