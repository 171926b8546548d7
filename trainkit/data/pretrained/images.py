"""Images, as a pretrained model's processor prepares them."""

import json
from collections.abc import Sequence
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray

from trainkit.data.pretrained.encoder import PretrainedEncoder
from trainkit.errors import InputError
from trainkit.hub.architecture import inert
from trainkit.hub.repository import KEY, Repository, quietly

if TYPE_CHECKING:  # every run imports this module, and Pillow takes 4 MB
    from PIL import Image

_FILE, _SIZES = "preprocessor_config.json", ("size", "crop_size")


class PretrainedImageEncoder(PretrainedEncoder):
    """The processor resizes and crops. Its scaling is left to the task, which keeps an image in a byte a value."""

    kind = "images"

    def __init__(self, repository: Repository, with_lora: bool, size: tuple[int, int] | None) -> None:
        super().__init__(repository, with_lora)
        self.size = size

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.state["shape"])

    @property
    def mean(self) -> list[float]:
        return list(self.state["mean"])

    @property
    def std(self) -> list[float]:
        return list(self.state["std"])

    @property
    def resize_settings(self) -> Any:
        return [self.state["processor"], version("transformers")]

    def describe(self, outline: Any) -> dict[str, Any]:
        from transformers import AutoImageProcessor

        name = self.repository.name
        settings = json.loads(self.repository.load("image processor", AutoImageProcessor).to_json_string())
        with quietly(f"cannot use the image processor of {name}"):
            black, white = _extremes(settings)
        if black.shape != white.shape:
            raise InputError(f"the processor of {name} gives images of different sizes; name another model", KEY)
        if self.size and self.size != black.shape[1:]:
            height, width = black.shape[1:]
            with quietly(f"{name} cannot take this size", "data.image_size"):
                settings = _scaled(settings, self.size[0] / height)
                black, white = _extremes(settings)
                if black.shape[1:] != self.size:
                    raise ValueError(f"it needs the proportions of {height} by {width}")
                outline.eval()(pixel_values=torch.empty(1, *black.shape, device="meta"))
        low, high = (image[:, image.shape[1] // 2, image.shape[2] // 2].astype(float) for image in (black, white))
        std = 255 / (high - low)
        return {"processor": settings, "shape": list(black.shape), "mean": (-low * std).tolist(), "std": std.tolist()}

    def files(self) -> dict[str, str]:
        return {_FILE: json.dumps(inert(self.state["processor"]), indent=2)}

    def example_inputs(self, random: Random, lengths: Sequence[int]) -> dict[str, torch.Tensor]:
        generator = torch.Generator().manual_seed(random.getrandbits(32))
        return {"pixel_values": torch.randn(len(lengths), *self.shape, generator=generator)}

    def resize(self, image: "Image.Image") -> NDArray[np.uint8]:
        image = image.convert("L" if self.shape[0] == 1 else "RGB")
        return np.asarray(_processed(self._processor, image, do_rescale=False, do_normalize=False), np.uint8)

    @cached_property
    def _processor(self) -> Any:
        with quietly("the image processor is damaged"):
            return _processor_of(self.state["processor"])


def _processor_of(settings: dict[str, Any]) -> Any:
    """Always Pillow's, so that the pixels do not depend on whether torchvision is installed."""
    from transformers import AutoImageProcessor

    with TemporaryDirectory() as folder:
        Path(folder, _FILE).write_text(json.dumps(inert(settings)))
        return AutoImageProcessor.from_pretrained(folder, backend="pil", trust_remote_code=False)


def _processed(processor: Any, image: "Image.Image", **options: bool) -> Any:
    return processor(image, return_tensors="np", **options)["pixel_values"][0]


def _extremes(settings: dict[str, Any]) -> list[Any]:
    """What becomes of a black image and of a white one, of other proportions."""
    mode, processor = "L" if np.shape(settings.get("image_mean", ())) == (1,) else "RGB", _processor_of(settings)
    from PIL import Image

    return [_processed(processor, Image.new(mode, *look)) for look in (((40, 30), "black"), ((30, 50), "white"))]


def _scaled(settings: dict[str, Any], factor: float) -> dict[str, Any]:
    sizes = {key: settings[key] for key in _SIZES if settings.get(key)}
    return settings | {key: {side: round(n * factor) for side, n in size.items() if n} for key, size in sizes.items()}
