"""Noisy stripes that run across or down, in a folder for each class."""

import numpy as np
from PIL import Image

MODELS = [
    {"type": "image_cnn", "width": 4, "hidden": 16},
    {"type": "resnet", "width": 8, "blocks": [1, 1]},
    {"type": "fast_cnn", "width": 8, "hidden": 32, "mirror": True},
]


def write(folder):
    generator, data = np.random.default_rng(0), {"type": "image_classification"}
    stripes = np.tile([0, 0, 180, 180], (12, 3))
    for split, size in {"train": 60, "dev": 20, "test": 20}.items():
        for label, pattern in {"across": stripes.T, "down": stripes}.items():
            (folder / split / label).mkdir(parents=True)
            for number in range(size // 2):
                pixels = pattern[:, :, None] + generator.integers(0, 70, (12, 12, 3))
                Image.fromarray(pixels.astype(np.uint8)).save(folder / split / label / f"{number}.png")
        data[split] = str(folder / split)
    return data
