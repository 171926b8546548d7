"""IDX, the format of MNIST: a header of sizes, then an array."""

import gzip
import math
import re
import struct
import weakref
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from trainkit.data.readers.text import reading
from trainkit.errors import InputError, counted

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_MAX_ITEM_BYTES = 2**28


class IdxFile:
    """Its items by index, quickly if they are asked for in order. Unpacks `.gz`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path):
            self.file = gzip.GzipFile(path) if path.suffix.lower() == ".gz" else path.open("rb")
            weakref.finalize(self, self.file.close)
            magic = self.file.read(4)
        if len(magic) < 4 or magic[:2] != b"\0\0" or magic[2] not in _TYPES or not magic[3]:
            raise InputError(f"{path} is no IDX file; name one (ending in .gz if it is gzipped), or a folder of images")
        self.dtype = np.dtype(_TYPES[magic[2]])
        self.count, *self.shape = struct.unpack(f">{magic[3]}I", self._read(4, 4 * magic[3]))
        self.start, self.item_bytes = 4 + 4 * magic[3], math.prod(self.shape) * self.dtype.itemsize
        if not self.count or not 0 < self.item_bytes <= _MAX_ITEM_BYTES:
            raise InputError(f"{path} is empty or damaged: its header gives the shape {(self.count, *self.shape)}")

    def __getitem__(self, index: int) -> NDArray[np.uint8]:
        if not 0 <= index < self.count:
            raise InputError(f"{self.path} has {counted(self.count, 'item')}, so none has the index {index}")
        data = self._read(self.start + index * self.item_bytes, self.item_bytes)
        if index == self.count - 1:
            with reading(self.path):  # reading to the end is also what makes gzip verify its checksum
                if self.file.read(1):
                    raise InputError(f"{self.path} is longer than its header says; download or write it again")
        return np.ndarray(self.shape, self.dtype, data)

    def _read(self, offset: int, size: int) -> bytes:
        with reading(self.path):
            if self.file.tell() != offset:
                self.file.seek(offset)
            data = self.file.read(size)
        if len(data) < size:
            raise InputError(f"{self.path} ends before its header says it does; download or write it again")
        return data


def idx_images(path: Path) -> IdxFile:
    """Items of (height, width) or (height, width, channels)."""
    images = IdxFile(path)
    if not images.shape:
        raise InputError(f"{path} holds labels; name the file of images instead")
    if images.dtype != np.uint8 or len(images.shape) < 2 or images.shape[2:] not in ([], [1], [3], [4]):
        raise InputError(
            f"{path} holds {images.dtype.name} of shape {(images.count, *images.shape)};"
            " images are uint8 of (count, height, width), or with 1, 3 or 4 channels last"
        )
    return images


def idx_labels(images: IdxFile, path: Path | None) -> list[str]:
    """Without a `path`, from the file beside the images that is named as MNIST's are."""
    labels = IdxFile(path or _beside(images.path))
    if labels.count != images.count or math.prod(labels.shape) != 1:
        raise InputError(
            f"{labels.path} has the shape {(labels.count, *labels.shape)}, which is not one label for each of the"
            f" {counted(images.count, 'image')} in {images.path.name}; name the right file in data.label_files"
        )
    return [str(labels[index].item()) for index in range(labels.count)]


def _beside(images: Path) -> Path:
    name = re.sub("idx[34]", "idx1", images.name.replace("images", "labels")).removesuffix(".gz")
    candidates = [images.with_name(name + suffix) for suffix in ("", ".gz") if "images" in images.name]
    if found := next(filter(Path.is_file, candidates), None):
        return found
    raise InputError(
        f"found no {name if candidates else 'labels'} beside {images};"
        f" name its labels with data.label_files: {{{images.name}: FILE}}"
    )
