"""`image_cnn`, changed to reach its score in fewer epochs."""

from collections.abc import Mapping
from typing import Annotated, Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainkit.models.image.networks import Hidden, HiddenDropout, ImageCnn, ImageShape, Width, channels_last
from trainkit.registry import register
from trainkit.signature import Count, about

_CORRELATION = 0.85  # of neighbouring pixels, as is usual in small images
_NOISE = 0.01  # a variance that bounds how much the finest patterns are amplified


@register("model", "fast_cnn")
class FastCnn(ImageCnn):
    """`image_cnn` with a whitening first layer and GELU, trained by Muon in fewer epochs."""

    activation = nn.GELU

    def __init__(
        self,
        image_shape: ImageShape,
        num_classes: Count,
        width: Width = 24,
        hidden: Hidden = 128,
        dropout: HiddenDropout = 0.0,
        mirror: Annotated[bool, about("predict from an image and its mirror image; for use with data.flip")] = False,
    ) -> None:
        super().__init__(image_shape, num_classes, width, hidden, dropout)
        self.stages.set_submodule("0.0", WhiteningConvolution(image_shape[0], width))
        self.mirror = mirror

    def forward(self, images: Tensor) -> Tensor:
        if self.training or not self.mirror:
            return self._logits(images)
        return (self._logits(images) + self._logits(images.flip(3))) / 2

    def _logits(self, images: Tensor) -> Tensor:
        """Flattened as they lie in memory. In another order, GELU's backward pass is several times slower."""
        logits: Tensor = self.head(self.stages(channels_last(images)).permute(0, 2, 3, 1))
        return logits

    @staticmethod
    def recipe(facts: Mapping[str, Any]) -> dict[str, Any]:
        """Muon's own work is the same for any batch, so batches are large."""
        return {
            "data": {"batch_size": 128 if facts["num_samples"] >= 10_000 else 32},
            "optimizer": {"type": "muon_adamw", "lr": 6e-3, "ns_steps": 3},
            "scheduler": {"type": "linear", "warmup": "3%"},
        }


class WhiteningConvolution(nn.Conv2d):
    """Of 3 by 3. It reads patches whose pixels are decorrelated, and so learns edges as quickly as brightness.

    The whitening is folded into the kernel, where it costs nothing per image.
    """

    def __init__(self, before: int, after: int) -> None:
        super().__init__(before, after, 3)
        along_a_side = _CORRELATION ** (torch.arange(3)[:, None] - torch.arange(3)).abs()
        variances, patterns = torch.linalg.eigh(torch.kron(along_a_side, along_a_side))
        self.whitening = nn.Buffer(patterns * (variances + _NOISE).rsqrt() @ patterns.T)

    def forward(self, images: Tensor) -> Tensor:
        kernel = (self.weight.flatten(2) @ self.whitening).view_as(self.weight)
        return functional.conv2d(images, kernel, self.bias, padding=1)
