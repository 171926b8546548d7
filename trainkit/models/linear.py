"""A linear layer that trains through oneDNN on AMD's Zen 5.

There it is up to twice as fast as torch's own, which calls MKL. On Zen 4 and on Intel's processors it is mostly slower.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from trainkit.models.cpu import is_eager_on_cpu

_PAYS = all(map(torch.cpu.get_capabilities().get, ("sse4a", "avx512_vp2intersect")))  # Zen 5 is the first with both
_LEAST_PRODUCTS = 2**23  # with fewer, the call costs more than it saves
_IMAGES = 16  # on one thread, torch keeps a smaller batch of 1 by 1 convolutions from oneDNN


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if _PAYS and self.training and is_eager_on_cpu(input):
            rows = input.numel() // self.in_features
            if rows % _IMAGES == 0 and rows * self.weight.numel() >= _LEAST_PRODUCTS:
                images = input.reshape(_IMAGES, 1, -1, self.in_features).permute(0, 3, 1, 2)
                images = functional.conv2d(images, self.weight[:, :, None, None], self.bias)
                return images.permute(0, 2, 3, 1).reshape(*input.shape[:-1], -1)
        return super().forward(input)
