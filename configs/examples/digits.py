"""The 1,797 handwritten digits that ship with scikit-learn (Alpaydin and Kaynak, 1998)."""

import torch
from sklearn.datasets import load_digits
from torch.utils.data import TensorDataset


class Digits(TensorDataset):
    """Samples are (64 pixels from 0 to 1, digit), or the pixels alone."""

    def __init__(self, labels: bool = True) -> None:
        pixels, digits = load_digits(return_X_y=True)
        images = torch.tensor(pixels, dtype=torch.float32) / 16
        super().__init__(images, *([torch.tensor(digits)] if labels else []))
