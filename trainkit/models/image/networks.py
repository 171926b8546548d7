"""Convolutional image classifiers.

They normalize by groups of channels, not by batch, so that micro-batches give the whole batch's update.
"""

import math
from typing import Annotated, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from trainkit.engine.storage.axes import Axes, class_axes
from trainkit.models.layers.dropout import Dropout, Rate
from trainkit.registry import register
from trainkit.signature import Count, about

ImageShape = Annotated[tuple[Count, Count, Count], about("channels, height and width")]
Width = Annotated[Count, about("channels of the first convolution; they double twice")]
Hidden = Annotated[Count, about("the width of the hidden layer")]
HiddenDropout = Annotated[Rate, about("of the hidden layer")]


@register("model", "image_cnn")
class ImageCnn(nn.Module):
    """Convolutions, each of which halves the image until it is 4 by 4, then one hidden layer."""

    activation: ClassVar[type[nn.Module]] = nn.ReLU

    def __init__(
        self,
        image_shape: ImageShape,
        num_classes: Count,
        width: Width = 24,
        hidden: Hidden = 128,
        dropout: HiddenDropout = 0.1,
    ) -> None:
        super().__init__()
        channels, *sides = image_shape
        self.stages = nn.Sequential()
        while len(self.stages) < 3 or max(sides) > 4:
            before, channels = channels, width * min(2 ** len(self.stages), 4)
            steps = (2 if sides[0] > 4 else 1, 2 if sides[1] > 4 else 1)
            sides = [math.ceil(side / step) for side, step in zip(sides, steps, strict=True)]
            # Pooling comes first, which leaves a quarter of the work to what follows it.
            pool = nn.MaxPool2d(steps, ceil_mode=True)
            self.stages.append(nn.Sequential(_convolution(before, channels), pool, _norm(channels), self.activation()))
        self.head = nn.Sequential(
            nn.Flatten(),
            nn.Linear(channels * math.prod(sides), hidden),
            nn.LayerNorm(hidden),
            self.activation(),
            Dropout(dropout),
            nn.Linear(hidden, num_classes),
        )

    def named_axes(self) -> Axes:
        return class_axes("head.5")

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.stages(channels_last(images)))
        return logits


@register("model", "resnet")
class ResNet(nn.Module):
    """The residual network of He et al. (2016), whose stem shrinks only images of more than 32 by 32."""

    def __init__(
        self,
        image_shape: ImageShape,
        num_classes: Count,
        width: Annotated[Count, about("channels of the first stage; each further stage doubles them")] = 16,
        blocks: Annotated[tuple[Count, ...], Field(min_length=1), about("how many each stage has")] = (2, 2, 2),
    ) -> None:
        super().__init__()
        side = math.sqrt(image_shape[1] * image_shape[2])
        self.stem = nn.Sequential(
            _convolution(image_shape[0], width, *((7, 2) if side > 32 else (3, 1))),
            nn.MaxPool2d(3, 2, padding=1) if side > 96 else nn.Identity(),
            _norm(width),
            nn.ReLU(True),
        )
        self.blocks, channels = nn.Sequential(), width
        for stage, count in enumerate(blocks):
            for _ in range(count):
                self.blocks.append(_Block(channels, width * 2**stage))
                channels = width * 2**stage
        # Means over a whole image differ little at first; normalizing them speeds up the first epochs.
        self.head = nn.Sequential(nn.LayerNorm(channels), nn.Linear(channels, num_classes))

    def named_axes(self) -> Axes:
        return class_axes("head.1")

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.head(self.blocks(self.stem(channels_last(images))).mean((2, 3)))
        return logits


class _Block(nn.Module):
    """One that adds channels halves the image."""

    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride, last = 1 if before == after else 2, _norm(after)
        nn.init.zeros_(last.weight)  # so that a deep network starts as a shallow one
        self.residual = nn.Sequential(
            _convolution(before, after, 3, stride), _norm(after), nn.ReLU(True), _convolution(after, after), last
        )
        self.shortcut = nn.Sequential(*([_convolution(before, after, 1, 2), _norm(after)] if stride == 2 else []))

    def forward(self, features: Tensor) -> Tensor:
        return torch.relu(self.shortcut(features) + self.residual(features))


def _convolution(before: int, after: int, size: int = 3, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(before, after, size, stride, padding=size // 2)


def _norm(channels: int) -> nn.GroupNorm:
    return nn.GroupNorm(math.gcd(channels, 4), channels)


def channels_last(images: Tensor) -> Tensor:
    """The layout in which convolutions and pooling are fastest. `contiguous` would leave one channel as it is."""
    return images.clone(memory_format=torch.channels_last)
