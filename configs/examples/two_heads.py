"""Two heads, a class and a number, where some samples lack one label."""

import torch
from torch import Tensor, nn
from torch.utils.data import Dataset


class Rings(Dataset):
    """Points in a plane, labelled with their quadrant and their distance from the centre. A third lack each."""

    num_classes = 4

    def __init__(self, size: int) -> None:
        self.points = torch.randn(size, 2)
        self.missing = torch.randint(3, (size,))

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, index: int) -> dict[str, Tensor]:
        point, missing = self.points[index], self.missing[index]
        quadrant = 2 * (point[0] > 0) + (point[1] > 0)
        return {
            "point": point,
            "quadrant": quadrant.masked_fill(missing == 0, -100),  # what cross_entropy and accuracy ignore
            "radius": point.norm().masked_fill(missing == 1, torch.nan),
            "has_radius": missing != 1,
        }


class TwoHeads(nn.Module):
    def __init__(self, num_classes: int, width: int = 64) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Linear(2, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU())
        self.quadrant, self.radius = nn.Linear(width, num_classes), nn.Linear(width, 1)

    def forward(self, point: Tensor) -> dict[str, Tensor]:
        features = self.body(point)
        return {"quadrant": self.quadrant(features), "radius": self.radius(features)}
