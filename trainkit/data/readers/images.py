"""Image files, and folders of them."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from trainkit.data.readers import limits
from trainkit.data.readers.text import reading
from trainkit.errors import InputError, counted, shown
from trainkit.notes import note

Pixels = NDArray[np.uint8]
Source = Path | bytes | Pixels | Image.Image  # bytes are the contents of a file
Shape = tuple[int, int, int]
"""Channels, height and width."""

Resize = Callable[[Image.Image], Pixels] | None

_FORMATS = {
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif"),
    "PNG": (".png",),
    "BMP": (".bmp",),
    "GIF": (".gif",),
    "TIFF": (".tif", ".tiff"),
    "WEBP": (".webp",),
    "AVIF": (".avif",),
    "PPM": (".ppm", ".pgm", ".pbm", ".pnm"),
}
_SUFFIXES = {suffix for suffixes in _FORMATS.values() for suffix in suffixes}
_SIDEWAYS = (5, 6, 7, 8)  # EXIF orientations


def is_image(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def is_hidden(path: Path) -> bool:
    """Also the folders that archivers and file servers add."""
    return path.name.startswith(".") or path.name in ("__MACOSX", "@eaDir")


def is_file(path: Path) -> bool:
    """False too for a cell that no file could be named by."""
    with suppress(OSError):
        return path.is_file()
    return False


def bytes_of(source: Source) -> bytes:
    if not isinstance(source, Path):
        return source if isinstance(source, bytes) else source.tobytes()
    with reading(source):
        return source.read_bytes()


def listed_file(cell: str, folder: Path, place: str) -> Path:
    """The one that a table's cell names."""
    if not is_file(path := folder / cell.strip().replace("\\", "/")):
        problem = f"{place}: there is no file {shown(cell)} in {folder}"
        raise InputError(f"{problem}; correct the path, or set data.image_folder to where it starts from")
    return path


def images_in(folder: Path) -> Iterator[Path]:
    """At any depth, by name, without what is hidden. Notes the other files."""
    found, num_others, first_other = False, 0, None
    for path in _files_in(folder, ()):
        if is_image(path):
            found = True
            yield path
        else:
            num_others, first_other = num_others + 1, first_other or path
    if not found:
        raise InputError(f"{folder} has no images; trainkit reads {', '.join(_FORMATS)}, by the file's suffix")
    if num_others:
        note(f"{first_other}: left out {counted(num_others, 'file')} without an image's suffix")


def _files_in(folder: Path, above: tuple[Path, ...]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # a link back up
        return
    with reading(folder):
        names = sorted(path.name for path in folder.iterdir())
    for name in names:
        if not is_hidden(path := folder / name):
            yield from _files_in(path, (*above, real)) if path.is_dir() else [path]


def shape_of(source: Source) -> Shape:
    """As it is shown, with 1 channel if it is stored as grey and else 3."""
    with _opened(source) as image:
        is_sideways = image.getexif().get(ExifTags.Base.Orientation) in _SIDEWAYS and image.format != "TIFF"
        height, width = image.size if is_sideways else image.size[::-1]  # Pillow gives a TIFF's size upright
        return 1 if Image.getmodebase(image.mode) == "L" else 3, height, width


def num_pixels(source: Source) -> int:
    """From its header alone."""
    with _opened(source) as image:
        return image.width * image.height


def is_ready(source: Source, shape: Shape, resize: Resize) -> bool:
    return isinstance(source, np.ndarray) and (1, *source.shape) == shape and not resize


def pixels_of(source: Source, shape: Shape, resize: Resize = None) -> Pixels:
    """Upright, on white where it is transparent, and brought to the shape: by `resize`, or else by stretching."""
    channels, height, width = shape
    if isinstance(source, np.ndarray) and is_ready(source, shape, resize):
        return source[None]
    with _opened(source) as opened:
        if isinstance(source, Path | bytes) and not resize:
            opened.draft(None, (2 * max(height, width),) * 2)  # a large JPEG decodes much faster at a part of its size
        image = _with_8_bits(ImageOps.exif_transpose(opened))
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        if resize:
            return resize(image)
        image = image.convert("L" if channels == 1 else "RGB").resize((width, height), Image.Resampling.BILINEAR)
        return np.asarray(image, np.uint8).reshape(height, width, channels).transpose(2, 0, 1)


def _with_8_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion clips at 255, which would leave a 16-bit image white."""
    if not image.mode.startswith(("I", "F")):
        return image
    values, white = np.asarray(image), 1 if image.mode == "F" else 65535
    if not 0 <= values.min() <= values.max() <= white:
        raise ValueError(f"its values are not within 0 to {white}")
    return Image.fromarray((values * (255 / white)).round().astype(np.uint8))


@contextmanager
def _opened(source: Source) -> Iterator[Image.Image]:
    """Inside, a file that cannot be decoded becomes a short message."""
    if isinstance(source, np.ndarray):
        yield Image.fromarray(source[:, :, 0] if source.shape[2:] == (1,) else source)
    elif isinstance(source, Image.Image):
        yield source
    elif isinstance(source, bytes):
        with _decoding(io.BytesIO(source), "the file") as image:
            yield image
    else:
        with reading(source), source.open("rb") as file, _decoding(file, str(source)) as image:
            limits.IMAGE.check(source, 4 * image.width * image.height)
            yield image


@contextmanager
def _decoding(file: BinaryIO, name: str) -> Iterator[Image.Image]:
    with warnings.catch_warnings(action="ignore"):
        try:
            yield Image.open(file, formats=list(_FORMATS))
        except (MemoryError, InputError):
            raise
        except Image.DecompressionBombError as error:
            raise InputError(place=name, problem=str(error).partition(", ")[0], fix=limits.IMAGE.fix) from None
        except Exception as error:  # for a damaged file, Pillow lets any decoder's error through
            problem = "its content is in no known format" if isinstance(error, UnidentifiedImageError) else error
            raise InputError(f"{name} cannot be read as an image ({problem}); replace or remove it") from None
