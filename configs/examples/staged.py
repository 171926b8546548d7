"""A classifier whose layers begin to train one after another, from the head down."""

from torch import Tensor, nn


class Staged(nn.Module):
    def __init__(self, num_features: int, num_classes: int, width: int = 64) -> None:
        super().__init__()
        self.lower, self.upper = (
            nn.Sequential(nn.Linear(size, width, bias=False), nn.BatchNorm1d(width), nn.ReLU())
            for size in (num_features, width)
        )
        self.head = nn.Linear(width, num_classes)

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.upper(self.lower(pixels)))
