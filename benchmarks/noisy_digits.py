"""Digits that are augmented with Python's, NumPy's and torch's random numbers."""

import random

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import Tensor


class NoisyDigits:
    def __init__(self, start: int, stop: int) -> None:
        pixels, digits = load_digits(return_X_y=True)
        self.images = torch.tensor(pixels[start:stop], dtype=torch.float32).view(-1, 8, 8) / 16
        self.targets = torch.tensor(digits[start:stop])

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        image = self.images[index].roll(random.randint(-1, 1), dims=1) * np.random.uniform(0.8, 1.2)
        return image + 0.1 * torch.randn(8, 8), self.targets[index]
