"""The user's own datasets."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from torch.utils.data import DataLoader

from trainkit.data.columns.coded import Coded
from trainkit.data.columns.unlabeled import read_unlabeled
from trainkit.data.readers.tables.options import TableOptions
from trainkit.data.rules import Rules
from trainkit.data.splits.folds import Fold
from trainkit.data.splits.holdout import Share, hold_out
from trainkit.engine.batches.batch import TargetKey
from trainkit.engine.batches.data_loaders import dataset_of, has_own_order, with_dataset
from trainkit.engine.batches.datasets import class_labels, first_sample, is_indexable, length_of
from trainkit.engine.batches.permutation import MOST_LISTED
from trainkit.engine.devices.randomness import RandomState, isolated
from trainkit.errors import InputError
from trainkit.notes import note
from trainkit.registry import Component, register
from trainkit.signature import Seed, about
from trainkit.tasks.dataset.huge import computed_shares, subset, within_reach
from trainkit.tasks.dataset.overlap import seem_to_overlap
from trainkit.tasks.dataset.records import SampleForm

Maker = Callable[[], Any]
_LAZY = Component("dataset", lazy=True)


@register("data", "dataset")
class UserDatasets:
    """Your own torch datasets, indexable or iterable, or DataLoaders."""

    fact_names = ("vocab_size", "num_classes", "num_features", "num_targets")

    def __init__(
        self,
        train: Annotated[Maker, _LAZY, about("such as {type: ./my.py:Points, split: train}")],
        dev: Annotated[Share | Maker | None, _LAZY, about("a dataset, or a share of train to hold out")] = None,
        test: Annotated[Share | Maker | dict[str, Maker] | None, _LAZY, about("likewise, or several by name")] = None,
        split_seed: Annotated[Seed, about("seeds held-out shares, and the datasets' constructors")] = 0,
        target: TargetKey = -1,
    ) -> None:
        tests = test if isinstance(test, dict) else {"test": test}
        if taken := tests.keys() & {"train", "dev"}:
            raise InputError(f"a test set cannot be called {min(taken)}", "data.test")
        self.sources = {name: it for name, it in {"train": train, "dev": dev, **tests}.items() if it is not None}
        self.shares = {name: share for name, share in self.sources.items() if isinstance(share, float)}
        self.split_seed, self.target, self.rules = split_seed, target, Rules()
        self.fold: Fold | None = None
        self._drew: set[str] = set()  # the splits whose constructors used the global generators
        self._made = cache(self._make)
        self._labels = cache(self._read_labels)
        self._held_out = cache(self._hold_out)

    @property
    def splits(self) -> list[str]:
        return list(self.sources)

    def hold_out_fold(self, fold: Fold) -> None:
        datasets = {name: source for name, source in self.sources.items() if name not in self.shares}
        self.fold, self.shares = fold, fold.shares(self.shares)
        self.sources = datasets | self.shares

    def fit(self) -> None:
        """There is nothing to learn: a dataset encodes its own samples."""

    def facts(self) -> dict[str, Any]:
        return {name: partial(self._fact, name) for name in self.fact_names}

    def dataset(self, split: str) -> Any:
        if not self._is_part(split):
            return self._made(split)
        whole, part = self._made("train"), subset(self._samples("train"), self._held_out()[split])
        return with_dataset(whole, part, training=split == "train") if isinstance(whole, DataLoader) else part

    def fingerprint(self, split: str) -> str:
        name = "train" if self._is_part(split) else split
        shares = sorted(self.shares.items()) if self._is_part(split) else None
        if self.fold and shares:
            shares = [*(shares if split in ("train", "dev") else ()), (repr(self.fold), 0.0)]
        identity = (self.sources[name], length_of(self._samples(name)), shares, self.split_seed)
        return hashlib.sha256(repr(identity).encode()).hexdigest()

    def sample_of(self, record: Mapping[str, Any], sizes_vary: bool) -> Any:
        return SampleForm(self._example, self.target, sizes_vary).sample_of(record)

    def records(self, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
        return read_unlabeled(path, {}, TableOptions(), "target")

    def indices(self, split: str) -> Iterable[int]:
        return self._held_out()[split] if self._is_part(split) else itertools.count()

    def state_dict(self) -> dict[str, Any]:
        return self.rules.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rules.load_state_dict(state)

    @cached_property
    def _example(self) -> Any:
        return first_sample(self._samples("train"), None).inputs

    def _is_part(self, split: str) -> bool:
        return split in self.shares or (split == "train" and bool(self.shares))

    def _samples(self, split: str) -> Any:
        return dataset_of(self._made(split))

    def _make(self, split: str) -> Any:
        """Seeded apart from `seed`, so that generated data is the same in every run and in `eval`."""
        make: Any = self.sources[split]
        with isolated(self.split_seed, "dataset", split):
            before = RandomState()
            dataset = dataset_of(made := make())
            if before.has_advanced():
                self._drew.add(split)
        try:
            is_indexable(dataset)
        except InputError as error:
            raise InputError(error.message, f"data.{split}") from None
        if length_of(dataset) == 0:
            raise InputError("has no samples", f"data.{split}")
        if split != "train" and {"train", split} <= self._drew and seem_to_overlap(self._samples("train"), dataset):
            note(
                f"data.{split} shares samples with data.train. A constructor that splits at random splits anew for"
                " each; give it a generator with a fixed seed, or let trainkit hold out a share, as in dev: 0.2"
            )
        return made

    def _read_labels(self) -> Any:
        dataset = self._samples("train")
        with suppress(InputError):  # the target may be one that `collate` makes
            some = within_reach(dataset, self.target) if self.rules.huge_datasets_are_not_listed else dataset
            return class_labels(some, self.target)
        return None

    def _hold_out(self) -> Mapping[str, Sequence[int]]:
        dataset, key = self._samples("train"), "data.train" if self.fold else f"data.{min(self.shares)}"
        if not is_indexable(dataset):
            raise InputError("a share needs an indexable train set; name a dataset", key)
        if has_own_order(self._made("train")):
            raise InputError("a share cannot be held out of a DataLoader with a sampler; name a dataset", key)
        if len(dataset) > MOST_LISTED and self.rules.huge_datasets_are_not_listed and not self.fold:
            return computed_shares(len(dataset), self.shares, self.split_seed)
        classes = None if self._labels() is None else self._labels().tolist()
        if classes and 2 * len(set(classes)) > len(classes):  # counts or ids
            classes = None
        if self.fold:
            strata = Coded.of(classes) if classes else None
            parts = self.fold.parts(len(dataset), self.shares, self.split_seed, classes=strata)
            return {name: rows.tolist() for name, rows in parts.items()}
        return hold_out(len(dataset), self.shares, self.split_seed, classes=classes)

    def _fact(self, name: str) -> int | None:
        """The train set's attribute of that name, or else what its samples show."""
        made, dataset = self._made("train"), self._samples("train")
        if isinstance(stated := getattr(dataset, name, None), int | np.integer):
            return int(stated)
        if isinstance(made, DataLoader) and made.batch_sampler is None:  # its items are whole batches
            return None
        if name == "num_classes":
            return None if self._labels() is None else int(self._labels().max()) + 1
        try:
            sample = first_sample(dataset, self.target)
        except InputError:
            return None
        if name == "num_features":
            inputs = list(sample.inputs.values()) if isinstance(sample.inputs, dict) else [sample.inputs]
            return _size(inputs[0], "fiub") if len(inputs) == 1 else None
        return _size(sample.target, "f") if name == "num_targets" else None


def _size(value: Any, kinds: str) -> int | None:
    """How many numbers of these NumPy kinds it holds."""
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError):
        return None
    return array.size if array.dtype.kind in kinds else None
