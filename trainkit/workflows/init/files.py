"""Finds the splits in a folder by their names."""

import re
from pathlib import Path

from trainkit.data.readers.images import images_in, is_hidden, is_image
from trainkit.data.readers.shards import DataPath, is_saved_dataset, shards_of
from trainkit.errors import InputError, listed

_NAMES = {
    "train": r"(?<![a-z])(?<!pre)train(ing)?(?![a-z])|train\.|\.data$",
    "dev": r"(?<![a-z])(dev|devel|val|valid|validation|trial|testa)(?![a-z])",
    "test": r"(?<![a-z])(test|testing|testb|t10k)(?![a-z])",
}
_NOT_DATA = re.compile(r"^(readme|licen[sc]e|_success)|labels-idx|\.(md|ya?ml|py|ipynb|pdf|names)$")


def find_splits(data: Path) -> dict[str, Path]:
    """A file, or a folder of classes, is the training set itself."""
    if not data.is_dir() or is_saved_dataset(data):
        return {"train": data}
    visible = (path for path in data.iterdir() if not is_hidden(path))
    entries = sorted(path for path in visible if not _NOT_DATA.search(path.name.lower()) and not is_image(path))
    found = {split: [path for path in entries if re.search(name, path.name.lower())] for split, name in _NAMES.items()}
    # A folder called train that holds images, and no folders of them, is a class, such as the vehicle.
    found["train"] = [path for path in found["train"] if not _is_class(path)]
    if not found["train"] and any(path.is_dir() and next(images_in(path), None) for path in entries):
        return {"train": data}
    if len(candidates := _joined(found["train"] or [path for path in entries if path.is_file()])) != 1:
        problem = f"any of {listed(path.name for path in candidates)}" if candidates else "nothing that it holds"
        raise InputError(f"{data}: the training data could be {problem}; name a file, or a folder of class folders")
    others = {
        split: _joined([path for path in found[split] if not path.match(candidates[0].name)])
        for split in ("dev", "test")
    }
    return {"train": candidates[0]} | {split: paths[0] for split, paths in others.items() if len(paths) == 1}


def first_shard(train: DataPath) -> Path:
    """What stands for the data when its task is guessed. A folder of images stands for itself."""
    if isinstance(train, Path) and train.is_dir() and (_has_images(train) or not any(train.iterdir())):
        return train
    return shards_of(train)[0]


def _is_class(path: Path) -> bool:
    return path.is_dir() and not any(map(Path.is_dir, path.iterdir())) and _has_images(path)


def _has_images(folder: Path) -> bool:
    return any(map(is_image, folder.rglob("*")))


def _joined(paths: list[Path]) -> list[Path]:
    """As one glob, if they are numbered shards such as train-00.csv and train-01.csv."""
    shapes = {(re.split(r"\d", path.name)[0], path.suffix) for path in paths}
    if len(paths) < 2 or len(shapes) > 1:
        return paths
    ((start, suffix),) = shapes
    pattern = paths[0].with_name(f"{start}*{suffix}")
    return [pattern] if sorted(pattern.parent.glob(pattern.name)) == paths else paths
