"""A user's datasets and models. A copy lies beside each run that names them."""

import random

import numpy as np
import torch
from torch import nn


class Points(torch.utils.data.Dataset):
    """With `noisy`, each reading draws from all three global generators."""

    def __init__(self, size: int = 40, noisy: bool = False):
        self.targets = torch.arange(size) % 3
        self.points = torch.randn(size, 4) + self.targets[:, None]
        self.noisy = noisy

    def __len__(self):
        return len(self.targets)

    def __getitem__(self, index):
        noise = random.random() - np.random.rand() + torch.randn(4) / 4 if self.noisy else 0
        return self.points[index] + noise, self.targets[index]


class Stream(torch.utils.data.IterableDataset):
    num_features, num_classes = 4, 3

    def __init__(self):
        self.points = Points(30)

    def __iter__(self):
        return (self.points[index] for index in range(len(self.points)))


class Scaled(nn.Module):
    """`num_samples` is also a fact of tabular data, and the release lets the fact replace this default."""

    def __init__(self, num_classes: int, num_samples: int = 4):
        super().__init__()
        self.linear, self.scale = nn.Linear(2, num_classes), num_samples / 10

    def forward(self, numbers, categories):
        return self.linear(numbers.nan_to_num()) * self.scale
