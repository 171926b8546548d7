"""A linear layer that trains through oneDNN, which multiplies up to twice as fast as MKL on AMD's processors."""

from torch import Tensor, nn
from torch.nn import functional

from trainkit.models.cpu import is_eager_on_cpu

_LEAST_PRODUCTS = 2**23  # with fewer, the call costs more than it saves
_IMAGES = 16  # on one thread, torch keeps a smaller batch of 1 by 1 convolutions from oneDNN


class Linear(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if self.training and is_eager_on_cpu(input):
            rows = input.numel() // self.in_features
            if rows % _IMAGES == 0 and rows * self.weight.numel() >= _LEAST_PRODUCTS:
                images = input.reshape(_IMAGES, 1, -1, self.in_features).permute(0, 3, 1, 2)
                images = functional.conv2d(images, self.weight[:, :, None, None], self.bias)
                return images.permute(0, 2, 3, 1).reshape(*input.shape[:-1], -1)
        return super().forward(input)
