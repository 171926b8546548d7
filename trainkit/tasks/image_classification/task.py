"""One image in, a label out."""

import hashlib
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

import numpy as np
from PIL import Image
from pydantic import Field
from torch import Tensor

from trainkit.data.columns.image import Decoded, ImageEncoder, ImageSize, Scaling
from trainkit.data.columns.label import LabelMap, SkipLabels
from trainkit.data.columns.unlabeled import read_unlabeled
from trainkit.data.encoder import EncodesImages
from trainkit.data.file_task import SplitTask
from trainkit.data.labels import options
from trainkit.data.labels.targets import FACT_NAMES, Targets
from trainkit.data.readers.idx import IdxFile, idx_images
from trainkit.data.readers.images import Source, bytes_of, images_in, is_image, pixels_of
from trainkit.data.readers.shards import DataPath, line_name
from trainkit.data.readers.tables.header import Wanted
from trainkit.data.readers.tables.options import Columns, Delimiter, Encoding, Format, Quoting, Sheet, TableOptions
from trainkit.data.splits.by_column import ColumnSplits
from trainkit.data.splits.files import Split, SplitSeed
from trainkit.data.splits.holdout import Share
from trainkit.data.task import Input, RunModel, View
from trainkit.engine.storage.axes import Names
from trainkit.errors import InputError, shown
from trainkit.heads import Head, Outcome
from trainkit.registry import register
from trainkit.signature import about
from trainkit.tasks.image_classification.dataset import Flip, LabeledImages
from trainkit.tasks.image_classification.rows import (
    ImageReader,
    ImageRows,
    ListedImage,
    one_path,
    refuse_wrapper,
)

if TYPE_CHECKING:
    from trainkit.data import survey
    from trainkit.data.profile import Guess, Profile


@register("data", "image_classification")
class ImageClassification(SplitTask):
    """Images with a class, a set of labels or a number each, from class folders, IDX files or a table of paths.

    The model is called with one tensor of (batch, channels, height, width), standardized by channel.
    """

    defaults: ClassVar[dict[str, Any]] = {
        "model": "image_cnn",
        "loss": {"type": "cross_entropy", "label_smoothing": 0.1},
        "optimizer": {"type": "adamw", "lr": 2e-3, "weight_decay": 0.05, "fused": True},
        "scheduler": {"type": "linear", "warmup": "10%"},
        "metrics": ["accuracy", "macro_f1"],
    }
    fact_names = ("image_shape", "num_channels", "num_features", "num_samples", *FACT_NAMES)

    def __init__(
        self,
        train: Annotated[Path, about("a folder with a folder for each class, a table of paths, or an IDX file")],
        dev: Annotated[Path | Share | None, about("likewise, or a share of train to hold out")] = None,
        test: Annotated[Path | Share | dict[str, Path] | None, about("likewise, or several sets by name")] = None,
        *,
        image: Annotated[str, about("in a table, the column of paths")] = "image",
        image_folder: Annotated[Path | None, about("what those paths start from; default: the table's")] = None,
        label: options.Label = "label",
        label_type: options.LabelType = None,
        label_separator: options.Separator = None,
        weight: options.Weight = None,
        threshold: options.Threshold = None,
        calibrate: options.Calibrate = False,
        positive: options.Positive = None,
        decimal: options.Decimal = None,
        split_seed: SplitSeed = 0,
        split: Split = None,
        skip_labels: SkipLabels = None,
        label_map: LabelMap = None,
        label_files: Annotated[dict[str, Path] | None, about("for IDX: {name of the images' file: labels}")] = None,
        image_size: ImageSize = None,
        flip: Annotated[Flip, about("mirror half the training images: for photos, not for writing")] = False,
        crop: Annotated[float, Field(ge=0, le=0.5), about("shift training images by up to this share")] = 0.05,
        format: Format = None,
        encoding: Encoding = "utf-8",
        delimiter: Delimiter = None,
        quoting: Quoting = None,
        columns: Columns = None,
        sheet: Sheet = None,
    ) -> None:
        labels = options.LabelOptions(
            label, label_type, label_separator, weight, skip_labels, label_map, threshold, calibrate, positive, decimal
        )
        table = TableOptions(format, encoding, delimiter, quoting, columns, sheet)
        self.rules, self.labels = table.rules, Targets(labels, table.rules)
        self._reader = ImageReader(image, image_folder, labels, label_files or {}, table)
        size = (image_size, image_size) if isinstance(image_size, int) else image_size
        self.encoder: EncodesImages = ImageEncoder(size)
        self.needs = {"kind": "images", "size": size}
        self.flip, self.crop = flip, crop
        self.files: ColumnSplits[ImageRows] = ColumnSplits(
            *(train, dev, test, split_seed, split),
            read=self._rows,
            classes=lambda rows: self.labels.strata(rows.labels),
            settings={},
            rules=self.rules,
            contents=ImageRows.contents,
        )
        self._train: Decoded | None = None
        self._idx: IdxFile | None = None

    def fit(self) -> None:
        self._train = self.encoder.fit(*self._fit_labels())

    def fit_from(self, older: Self) -> None:
        self.labels.go_on_from(older.labels)
        if isinstance(self.encoder, ImageEncoder) and isinstance(older.encoder, ImageEncoder):
            self._train = self.encoder.fit_from(older.encoder, *self._fit_labels())
        else:
            self.fit()

    def names(self) -> dict[str, Names]:
        return self.labels.named()

    def _fit_labels(self) -> tuple[Path, list[Source]]:
        """Gives what the encoder is fitted on."""
        path, rows = one_path(self.files.path("train")), self.files.samples("train")
        if not self._reader.is_table(path) and len(found := rows.labels.counts(self.labels.options.columns[0])) < 2:
            refuse_wrapper(path, rows.sources)
            problem = f"{path}: every image has the class {next(iter(found))!r}"
            raise InputError(f"{problem}; it takes two or more", "data.train")
        self.labels.fit(rows.labels)
        self.num_samples = len(rows)
        return path, rows.sources

    def facts(self) -> dict[str, Any]:
        shape = self.encoder.shape
        sizes = {"num_channels": shape[0], "num_features": math.prod(shape), "num_samples": self.num_samples}
        return {"image_shape": list(shape), **sizes, **self.encoder.facts(), **self.labels.facts()}

    def fitted_defaults(self) -> dict[str, Any]:
        return {"data": {"batch_size": 64 if self.num_samples >= 10_000 else 32}, **self.labels.defaults(self.defaults)}

    @classmethod
    def guess(cls, profile: "Profile") -> "Guess | None":
        from trainkit.tasks.image_classification.guess import guess_images

        return guess_images(profile)

    def suggested_epochs(self) -> int:
        return max(3, min(60, round(1900 / math.sqrt(self.num_samples))))

    def dataset(self, split: str) -> LabeledImages:
        return self._dataset(self.files.samples(split), is_train=split == "train")

    def read(self, path: Path) -> LabeledImages:
        rows = self._rows(path, {})
        dataset = self._dataset(rows, is_train=False)
        self.labels.require_known(rows.labels)
        return dataset

    def fingerprint(self, split: str) -> str:
        running, rows = hashlib.sha256(), self.files.samples(split)
        for row, source in enumerate(rows.sources):
            running.update(os.fsencode("\t".join(str(column[row]) for column in rows.labels.columns.values())))
            running.update(bytes_of(source))
        return running.hexdigest()

    @property
    def head(self) -> Head:
        return self.labels.head

    def records(self, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
        if not is_image(one_path(path)) and self._reader.is_table(path):
            return self._listed(path)
        if path.is_dir() or is_image(path):
            return enumerate(({"image": str(file)} for file in (images_in(path) if path.is_dir() else [path])), 1)
        return enumerate(({"image": str(path), "index": index} for index in range(idx_images(path).count)), 1)

    def predict(self, records: Sequence[Mapping[str, Any]], run_model: RunModel) -> list[dict[str, Any]]:
        return self.head.decode(run_model(self._samples(map(self._source_in, records))))

    def inputs(self) -> list[Input]:
        return [Input(self._reader.column, "image")]

    def survey(self, split: "survey.Split") -> "survey.Survey":
        from trainkit.tasks.image_classification.survey import survey_images

        return survey_images(split, self.files.samples(split.name), self.labels)

    def description(self) -> dict[str, Any]:
        return {**self.labels.description(), **self.encoder.state_dict()}

    def example(self, random: Random, length: int) -> tuple[Tensor, None]:
        """Noise, which is coarse or fine once it is resized."""
        noise = np.random.default_rng(random.getrandbits(32)).integers(0, 256, (length + 1, length + 3, 3), np.uint8)
        return self._samples([noise])[0]

    def views(self, split: str, mistakes: Mapping[int, Outcome]) -> dict[int, View]:
        views, path, rows = {}, one_path(self.files.path(split)), self.files.samples(split)
        for index in mistakes:
            source, line = rows.sources[index], int(rows.lines[index])
            if isinstance(source, Path):
                place = os.path.relpath(source, path if path.is_dir() else path.parent)
            else:
                place = line_name(path, line) if isinstance(source, bytes) else f"index {line - 1}"
            views[index] = View(place, pixels=pixels_of(source, self.encoder.shape))
        return views

    def state_dict(self) -> dict[str, Any]:
        fitted = self.labels.state_dict() | {"num_samples": self.num_samples}
        return self.encoder.state_dict() | fitted | self.rules.state_dict() | self.files.history.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rules.load_state_dict(state)
        self.files.history.load_state_dict(state)
        self.labels.load_state_dict(state)
        self.num_samples, self._train = state["num_samples"], None
        self.encoder.load_state_dict(state)

    def _rows(self, path: DataPath, further: Wanted) -> ImageRows:
        rows = self._reader.read(path, further)
        return replace(rows, labels=self.labels.spelt(rows.labels))

    def _listed(self, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
        reader = self._reader
        for line, fields in read_unlabeled(path, {"image": reader.column}, reader.table, reader.labels.columns[0]):
            record = ListedImage(fields)
            record.where, record.source = fields.where, reader.source_of(fields[reader.column], path, fields.where)
            yield line, record

    def _dataset(self, rows: ImageRows, is_train: bool) -> LabeledImages:
        path, encoder, sources = one_path(rows.labels.path), self.encoder, rows.sources
        if self.labels.names and not set(self.labels.labels_in(rows.labels, 0)).issubset(self.labels.names):
            refuse_wrapper(path, sources)
        targets = self.labels.encode(rows.labels)
        images = (is_train and self._train) or Decoded(
            path, sources, encoder.shape, encoder.resize, encoder.resize_settings
        )
        scaling = Scaling(encoder.mean, encoder.std)
        return LabeledImages(images, targets, scaling, is_train and self.flip, self.crop if is_train else 0.0)

    def _samples(self, sources: Iterable[Source]) -> list[tuple[Tensor, None]]:
        pixels = [pixels_of(source, self.encoder.shape, self.encoder.resize) for source in sources]
        return [(image, None) for image in Scaling(self.encoder.mean, self.encoder.std)(pixels)]

    def _source_in(self, record: Mapping[str, Any]) -> Source:
        if isinstance(record, ListedImage):
            return record.source
        image = record.get(self._reader.column, record.get("image"))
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
            f"a record's `{self._reader.column}` is {shown(image)};"
            " give a path, a file's bytes, a Pillow image, or a uint8 array of (height, width) or"
            " (height, width, channels)"
        )
