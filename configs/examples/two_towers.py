"""Two towers that learn to match the top half of a digit with its bottom half."""

from torch import Tensor, nn


class TwoTowers(nn.Module):
    def __init__(self, width: int = 64, dropout: float = 0.0) -> None:
        super().__init__()
        self.top, self.bottom = (
            nn.Sequential(nn.Linear(32, width), nn.GELU(), nn.Dropout(dropout), nn.Linear(width, 16)) for _ in range(2)
        )

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        return self.top(pixels[:, :32]), self.bottom(pixels[:, 32:])
