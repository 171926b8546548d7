"""Segmentation with ignored pixels, and a mean IoU of your own."""

import torch
from torch import Tensor, nn
from torch.utils.data import TensorDataset

IGNORED = 255


class Shapes(TensorDataset):
    """Noisy images of a bright square (1) and a dark disc (2). The disc's rim has no label."""

    num_classes = 3

    def __init__(self, size: int, side: int = 24) -> None:
        grid = torch.stack(torch.meshgrid(torch.arange(side), torch.arange(side), indexing="ij"))
        square, disc = grid - side * torch.rand(2, size, 2, 1, 1)  # each (size, 2, side, side)
        masks = (square.abs().amax(1) < 5).long().masked_fill(disc.norm(dim=1) < 5, 2)
        images = torch.tensor([0.0, 1.0, -1.0])[masks] + 0.7 * torch.randn(size, side, side)
        super().__init__(images[:, None], masks.masked_fill((disc.norm(dim=1) - 5).abs() < 0.5, IGNORED))


def small_net(num_classes: int, width: int = 16) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, width, 3, padding=1),
        nn.BatchNorm2d(width),
        nn.ReLU(),
        nn.Conv2d(width, width, 3, padding=2, dilation=2),
        nn.ReLU(),
        nn.Conv2d(width, num_classes, 1),
    )


class MeanIou:
    higher_is_better = True

    def __init__(self, num_classes: int) -> None:
        self.num_classes = num_classes

    def update(self, output: Tensor, target: Tensor) -> dict[str, Tensor]:
        pairs = (target * self.num_classes + output.argmax(1))[target != IGNORED]
        return {"confusion": torch.bincount(pairs, minlength=self.num_classes**2)}

    def compute(self, totals: dict[str, Tensor]) -> Tensor:
        confusion = totals["confusion"].view(self.num_classes, self.num_classes)
        return (confusion.diag() / (confusion.sum(0) + confusion.sum(1) - confusion.diag())).nanmean()
