"""One image in, one class out."""

import hashlib
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from PIL import Image
from pydantic import Field
from torch import Tensor

from trainkit.data.columns.image import Decoded, ImageEncoder, LabeledImages, Scaling
from trainkit.data.columns.label import LabelMap, Labels, SkipLabels, require_known, with_labels
from trainkit.data.encoder import EncodesImages
from trainkit.data.readers.idx import IdxFile, idx_images, idx_labels
from trainkit.data.readers.images import Pixels, Source, images_in, is_image, pixels_of
from trainkit.data.readers.records import Record
from trainkit.data.readers.shards import DataPath, PathList
from trainkit.data.readers.tables.header import Wanted
from trainkit.data.readers.text import reading
from trainkit.data.rules import Rules
from trainkit.data.splits.file_task import FileTask
from trainkit.data.splits.files import FileSplits, SplitSeed
from trainkit.data.splits.holdout import Share
from trainkit.data.splits.seen import Contents, digest
from trainkit.data.task import Input, RunModel, View
from trainkit.engine.storage.axes import Names
from trainkit.errors import InputError, counted, listed, shown
from trainkit.heads import Head, Outcome
from trainkit.notes import note
from trainkit.registry import register
from trainkit.signature import about

if TYPE_CHECKING:
    from trainkit.data import survey
    from trainkit.data.profile import Guess, Profile

Side = Annotated[int, Field(gt=0, le=4096)]


class Example(NamedTuple):
    line: int  # its place among the images of its folder or file, from 1
    source: Path | Pixels
    label: str


@register("data", "image_classification")
class ImageClassification(FileTask[Example]):
    """Images with one label each, from a folder for each class or from IDX files.

    The model is called with one tensor of (batch, channels, height, width), standardized by channel.
    """

    defaults: ClassVar[dict[str, Any]] = {
        "model": "image_cnn",
        "loss": {"type": "cross_entropy", "label_smoothing": 0.1},
        "optimizer": {"type": "adamw", "lr": 2e-3, "weight_decay": 0.05, "fused": True},
        "scheduler": {"type": "linear", "warmup": "10%"},
        "metrics": ["accuracy", "macro_f1"],
    }
    fact_names = ("image_shape", "num_channels", "num_features", "num_samples", *Labels().facts())

    def __init__(
        self,
        train: Annotated[Path, about("a folder with a folder for each class, or an IDX file of images")],
        dev: Annotated[Path | Share | None, about("likewise, or a share of train to hold out")] = None,
        test: Annotated[Path | Share | dict[str, Path] | None, about("likewise, or several sets by name")] = None,
        *,
        split_seed: SplitSeed = 0,
        skip_labels: SkipLabels = None,
        label_map: LabelMap = None,
        label_files: Annotated[dict[str, Path] | None, about("for IDX: {name of the images' file: labels}")] = None,
        image_size: Annotated[
            Side | tuple[Side, Side] | None, about("a side, or [height, width]; default: train's, up to 64 by 64")
        ] = None,
        flip: Annotated[bool, about("mirror half the training images: for photos, not for writing")] = False,
        crop: Annotated[float, Field(ge=0, le=0.5), about("shift training images by up to this share")] = 0.05,
    ) -> None:
        self.skip_labels, self.label_map, self.label_files = skip_labels, label_map, label_files or {}
        size = (image_size, image_size) if isinstance(image_size, int) else image_size
        self.encoder: EncodesImages = ImageEncoder(size)
        self.needs = {"kind": "images", "size": size}
        self.flip, self.crop, self.labels = flip, crop, Labels()
        self.rules = Rules()
        self.files = FileSplits(
            train,
            dev,
            test,
            split_seed,
            None,
            read=lambda path, columns: self._examples(_one(path), columns),
            settings={},
            rules=self.rules,
            contents=_contents,
            class_of=lambda e: e.label,
        )
        self._train: Decoded | None = None
        self._idx: IdxFile | None = None

    def fit(self) -> None:
        self._train = self.encoder.fit(*self._fit_labels())

    def fit_from(self, older: Self) -> None:
        self.labels = older.labels  # for their spellings
        if isinstance(self.encoder, ImageEncoder) and isinstance(older.encoder, ImageEncoder):
            self._train = self.encoder.fit_from(older.encoder, *self._fit_labels())
        else:
            self.fit()
        self.labels = self.labels.after(older.labels, self.skip_labels, self.label_map)

    def names(self) -> dict[str, Names]:
        return self.labels.named()

    def _fit_labels(self) -> tuple[Path, list[Source]]:
        """Gives what the encoder is fitted on."""
        path, examples = _one(self.files.path("train")), self.files.samples("train")
        labeled = [(example.line, example.label) for example in examples]
        if len({label for _, label in labeled}) < 2:
            _refuse_wrapper(path, examples)
            raise InputError(f"{path}: every image has the class {labeled[0][1]!r}; it takes two or more", "data.train")
        self.labels, self.num_samples = Labels.fit(path, labeled), len(examples)
        return path, [example.source for example in examples]

    def facts(self) -> dict[str, Any]:
        shape = self.encoder.shape
        sizes = {"num_channels": shape[0], "num_features": math.prod(shape), "num_samples": self.num_samples}
        return {"image_shape": list(shape), **sizes, **self.encoder.facts(), **self.labels.facts()}

    def fitted_defaults(self) -> dict[str, Any]:
        return {"data": {"batch_size": 64 if self.num_samples >= 10_000 else 32}}

    @classmethod
    def guess(cls, profile: "Profile") -> "Guess | None":
        from trainkit.tasks.image_classification.guess import guess_images

        return guess_images(profile)

    def suggested_epochs(self) -> int:
        return max(3, min(60, round(1900 / math.sqrt(self.num_samples))))

    def dataset(self, split: str) -> LabeledImages:
        path, examples = _one(self.files.path(split)), self.files.samples(split)
        return self._dataset(path, examples, is_train=split == "train")

    def read(self, path: Path) -> LabeledImages:
        examples = [example for _, example in self._examples(path, {})]
        dataset = self._dataset(path, examples, is_train=False)
        require_known(path, (example.label for example in examples), self.labels.names)
        return dataset

    def fingerprint(self, split: str) -> str:
        running = hashlib.sha256()
        for _, source, label in self.files.samples(split):
            running.update(os.fsencode(label))
            running.update(_bytes_of(source))
        return running.hexdigest()

    @property
    def head(self) -> Head:
        return self.labels.head

    def records(self, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
        if path.is_dir() or is_image(path):
            return enumerate(({"image": str(file)} for file in (images_in(path) if path.is_dir() else [path])), 1)
        return enumerate(({"image": str(path), "index": index} for index in range(idx_images(path).count)), 1)

    def predict(self, records: Sequence[Mapping[str, Any]], run_model: RunModel) -> list[dict[str, Any]]:
        return self.head.decode(run_model(self._samples(map(self._source_in, records))))

    def inputs(self) -> list[Input]:
        return [Input("image", "image")]

    def survey(self, split: "survey.Split") -> "survey.Survey":
        from trainkit.tasks.image_classification.survey import survey_images

        return survey_images(split, self.files, self.labels)

    def description(self) -> dict[str, Any]:
        return {"labels": self.labels.names, **self.encoder.state_dict()}

    def example(self, random: Random, length: int) -> tuple[Tensor, None]:
        """Noise, which is coarse or fine once it is resized."""
        noise = np.random.default_rng(random.getrandbits(32)).integers(0, 256, (length + 1, length + 3, 3), np.uint8)
        return self._samples([noise])[0]

    def views(self, split: str, mistakes: Mapping[int, Outcome]) -> dict[int, View]:
        views = {}
        for index in mistakes:
            line, source, _ = self.files.samples(split)[index]
            place = (
                str(source.relative_to(_one(self.files.path(split))))
                if isinstance(source, Path)
                else f"index {line - 1}"
            )
            views[index] = View(place, pixels=pixels_of(source, self.encoder.shape))
        return views

    def state_dict(self) -> dict[str, Any]:
        fitted = {"labels": list(self.labels.names), "num_samples": self.num_samples}
        return self.encoder.state_dict() | fitted | self.rules.state_dict() | self.files.history.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rules.load_state_dict(state)
        self.files.history.load_state_dict(state)
        self.labels, self.num_samples, self._train = Labels(state["labels"]), state["num_samples"], None
        self.encoder.load_state_dict(state)

    def _examples(self, path: Path, columns: Wanted) -> Iterator[tuple[Record, Example]]:
        found = _in_class_folders(path) if path.is_dir() else _in_idx(path, self.label_files.get(path.name))
        records = (Record(path, line, {"image": source, "label": label}) for line, source, label in found)
        for record, label in with_labels(
            path, records, "label", self.skip_labels, self.label_map, self.rules, self.labels.names
        ):
            yield record, Example(record.line, record.fields["image"], label)

    def _dataset(self, path: Path, examples: list[Example], is_train: bool) -> LabeledImages:
        if examples[0].label not in self.labels.numbers:
            _refuse_wrapper(path, examples)
        targets = self.labels.targets(path, [(example.line, example.label) for example in examples])
        encoder, sources = self.encoder, [example.source for example in examples]
        images = (is_train and self._train) or Decoded(
            path, sources, encoder.shape, encoder.resize, encoder.resize_settings
        )
        scaling = Scaling(encoder.mean, encoder.std)
        return LabeledImages(images, targets, scaling, is_train and self.flip, self.crop if is_train else 0.0)

    def _samples(self, sources: Iterable[Source]) -> list[tuple[Tensor, None]]:
        pixels = [pixels_of(source, self.encoder.shape, self.encoder.resize) for source in sources]
        return [(image, None) for image in Scaling(self.encoder.mean, self.encoder.std)(pixels)]

    def _source_in(self, record: Mapping[str, Any]) -> Source:
        image = record.get("image")
        if isinstance(image, str | os.PathLike):
            path = Path(image)
            if is_image(path) or not isinstance(record.get("index"), int):
                return path
            if self._idx is None or self._idx.path != path or not record["index"]:
                self._idx = idx_images(path)  # stays open, since a gzipped file is slow to seek in from its start
            return self._idx[record["index"]]
        if isinstance(image, Image.Image | bytes):
            return image
        is_array = isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.ndim > 1 and image.size
        if is_array and np.asarray(image).shape[2:] in ((), (1,), (3,), (4,)):
            return np.asarray(image)
        raise InputError(
            f"a record's `image` is {shown(image)};"
            " give a path, a file's bytes, a Pillow image, or a uint8 array of (height, width) or"
            " (height, width, channels)"
        )


def _bytes_of(source: Path | Pixels) -> bytes:
    if not isinstance(source, Path):
        return source.tobytes()
    with reading(source):
        return source.read_bytes()


def _contents(examples: Sequence[Example]) -> Contents:
    return {"image": [digest(_bytes_of(one.source)) for one in examples]}, [one.label for one in examples]


def _in_class_folders(root: Path) -> Iterator[Example]:
    loose, depths = [], set()
    for line, path in enumerate(images_in(root), 1):
        label, *rest = path.relative_to(root).parts
        if rest:
            depths.add((label, len(rest)))
            yield Example(line, path, label)
        else:
            loose.append(path)
    if not depths:
        raise InputError(f"{root} has images but no class folders; put each image into a folder named after its class")
    for label, _ in sorted(depths):
        if label.casefold() in ("train", "training") and (label, 1) not in depths:
            raise InputError(f"{root} holds splits and not classes; name one of them, such as {root / label}")
    if loose:
        note(f"{loose[0]}: left out {counted(len(loose), 'image')} outside the class folders")


def _refuse_wrapper(root: Path, examples: list[Example]) -> None:
    """One folder around the class folders, as unpacking an archive leaves it."""
    folders = {source.relative_to(root).parts[:-1] for _, source, _ in examples if isinstance(source, Path)}
    inner = sorted({parts[1] for parts in folders if len(parts) > 1})
    if inner and len(outer := {parts[0] for parts in folders}) == 1:
        raise InputError(f"{root}: the class folders ({listed(inner)}) are one level down; name {root / outer.pop()}")


def _in_idx(path: Path, labels: Path | None) -> Iterator[Example]:
    images = idx_images(path)
    for index, label in enumerate(idx_labels(images, labels)):
        yield Example(index + 1, images[index], label)


def _one(path: DataPath) -> Path:
    if isinstance(path, PathList):
        raise InputError(f"{path}: images are read from one folder or file at a time; name one")
    return path
