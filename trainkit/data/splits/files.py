"""The splits of a task that reads files: each is a file, or a share held out of the training file."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.reduction import ForkingPickler
from pathlib import Path
from typing import Annotated, Any, Generic, TypeVar

import numpy as np
from pydantic import ConfigDict, Field, with_config

from trainkit.data.cache import Entry, Writer, cached
from trainkit.data.columns.coded import Coded, Indices
from trainkit.data.readers.records import Record
from trainkit.data.readers.shards import DataPath, content_hash, data_path, shards_of, where
from trainkit.data.readers.tables.header import Wanted
from trainkit.data.rules import Rules
from trainkit.data.splits.folds import Fold
from trainkit.data.splits.history import History
from trainkit.data.splits.holdout import Share, hold_out_rows, hold_out_unseen, mask_of
from trainkit.data.splits.seen import Contents
from trainkit.data.splits.times import times_of
from trainkit.errors import InputError, shown, suggest
from trainkit.signature import Seed, about

S = TypeVar("S")
T = TypeVar("T")


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class SplitRule:
    group: str | None = None
    time: str | None = None

    def __post_init__(self) -> None:
        if bool(self.group) == bool(self.time):
            raise ValueError("expected {group: COLUMN} or {time: COLUMN}")

    @property
    def column(self) -> str:
        return str(self.group or self.time)


Files = Path | Annotated[list[Path], Field(min_length=1)]
Train = Annotated[Files, about("the training data: a file, a glob, a folder of shards, or a list of these")]
Dev = Annotated[Files | Share | None, about("likewise, or a share of train to hold out")]
Test = Annotated[Files | Share | Mapping[str, Files] | None, about("likewise, or several sets by name")]
SplitSeed = Annotated[Seed, about("picks the held-out samples")]
Split = Annotated[SplitRule | None, about("hold out whole groups, or the latest times")]


class Splits(ABC, Generic[S]):
    """Reads each file once, when a split first needs it. `S` holds a split's samples.

    `settings` are the plain values that decide which samples a file gives.
    `contents(samples)` gives what a later run knows them by, to keep them out of its shares.
    """

    def __init_subclass__(cls) -> None:
        """A spawned worker gets a task for its `collate` alone, and so gets it without the splits."""
        super().__init_subclass__()
        ForkingPickler.register(cls, lambda _: (type(None), ()))

    def __init__(
        self,
        train: Train,
        dev: Dev,
        test: Test,
        seed: int,
        rule: SplitRule | None,
        *,
        settings: Mapping[str, Any],
        rules: Rules,
        contents: Callable[[Any], Contents],
    ) -> None:
        tests = test if isinstance(test, Mapping) else {"test": test}
        if taken := next((name for name in tests if name in ("train", "dev")), None):
            raise InputError(f"a test set cannot be named {taken}; pick another name", f"data.test.{taken}")
        given = {"train": train, "dev": dev, **tests}
        self.paths = {name: data_path(train if isinstance(at, float) else at) for name, at in given.items() if at}
        self.shares = {name: share for name, share in given.items() if isinstance(share, float)}
        self.fold: Fold | None = None
        self.seed, self.rule, self.rules = seed, rule, rules
        # Without the unset ones, so that a new option leaves the fingerprints in checkpoints valid.
        self.settings = {name: value for name, value in settings.items() if value is not None}
        self.loaded: dict[str, S] = {}
        self.split_keys: dict[str, list[Any]] = {}  # the group or time of each held-out sample
        self.history = History(self, contents)

    @property
    def names(self) -> list[str]:
        if self.rule and not self.shares:
            raise InputError("applies to a held-out share, such as dev: 0.1, and there is none", "data.split")
        return list(self.paths)

    def hold_out_fold(self, fold: Fold) -> None:
        files = {name: path for name, path in self.paths.items() if name not in self.shares}
        self.fold, self.shares = fold, fold.shares(self.shares)
        self.paths = files | dict.fromkeys(self.shares, files["train"])

    def path(self, split: str) -> DataPath:
        if split not in self.paths:
            raise InputError(f"there is no split {split!r}; {suggest(split, self.paths)}")
        return self.paths[split]

    def samples(self, split: str) -> S:
        if split not in self.loaded:
            with self._file_of(split) as path:
                if self.is_carved(split):
                    self.loaded |= self._carve(path)
                else:
                    self.loaded[split] = self._whole(path)
        return self.loaded[split]

    def fingerprint(self, split: str) -> str:
        with self._file_of(split) as path:
            digest = content_hash(path)

        digest.update(self.decided_by(split))
        return digest.hexdigest()

    def cached(self, split: str, decided_by: Any, build: Callable[[Writer], Any]) -> Entry:
        """What `build` makes of a split's samples. `decided_by` is all that counts besides which they are."""
        samples = [self.decided_by(split).decode(), self.rules.version, self.history.chosen]
        with self._file_of(split) as path:
            files = shards_of(path)
        return cached(path, [samples, decided_by], build, files=files)

    def decided_by(self, split: str) -> bytes:
        """What a fingerprint hashes after the file's bytes."""
        decided_by: list[Any] = [self.settings]
        if self.is_carved(split):
            shares = {split: self.shares[split]} if split not in ("train", "dev") else self.shares
            by = {"time": self.rule.time, "group": self.rule.group} if self.rule else None
            decided_by += [split, shares, self.seed, by, *([self.fold.number] if self.fold else [])]
        return json.dumps(decided_by, sort_keys=True).encode()

    def is_carved(self, split: str) -> bool:
        return split in self.shares or (split == "train" and bool(self.shares))

    @contextmanager
    def _file_of(self, split: str) -> Iterator[DataPath]:
        """Inside, an error that blames no key blames the one that names the file."""
        path = self.path(split)
        name = "train" if split in self.shares else split
        try:
            yield path
        except InputError as error:
            key = f"data.{name}" if name in ("train", "dev", "test") else f"data.test.{name}"
            raise InputError(error.message, error.key or key) from None

    @abstractmethod
    def lines(self, split: str) -> Indices:
        """Of its samples."""

    @abstractmethod
    def _whole(self, path: DataPath) -> S: ...

    @abstractmethod
    def _carve(self, path: DataPath) -> dict[str, S]: ...

    def _parts(self, samples: Any, keys: Coded[Any] | None, classes: Coded[Any] | None) -> dict[str, Indices]:
        """The indices of each split. `keys` are the samples' groups or times. With `classes`, shares are stratified."""
        by = {"classes": classes, "times" if self.rule and self.rule.time else "groups": keys}
        may_steer = self.history.has_say and not self.fold
        steered = may_steer and self.history.steer(
            samples,
            keys.tolist() if keys else (),
            lambda trained, held: hold_out_unseen(trained, held, self.shares, self.seed, **by),
        )
        if steered:
            held: dict[str, Indices] = {name: np.array(rows) for name, rows in steered.items()}
            parts = {"train": np.flatnonzero(~mask_of(np.concatenate([*held.values()]), len(samples))), **held}
        else:
            parts = (self.fold.parts if self.fold else hold_out_rows)(len(samples), self.shares, self.seed, **by)
        self.split_keys = {name: keys.take(parts[name]).tolist() for name in self.shares if keys}
        return parts

    def _keys(self, path: DataPath, cells: Coded[str], lines: Sequence[int] | Indices, rule: SplitRule) -> Coded[Any]:
        """Each sample's group or time, from its cell."""
        times = times_of(cells.values, self.rules) if rule.time else {}
        keys = [times.get(text, text) for text in cells.values]
        for code, key in enumerate(keys):
            if key in ("", None) or type(key) is not type(keys[0]):
                needs = "a group in every row" if rule.group else "only numbers, or only dates like 2024-01-31 14:05"
                at = where(path, int(lines[int(np.argmax(cells.codes == code))]))
                raise InputError(
                    f"{at}: {rule.column!r} is {shown(cells.values[code])}; it needs {needs}", "data.split"
                )
        return cells.mapped(times.get) if times else cells


class FileSplits(Splits[list[T]]):
    """Holds a list of samples, each of which has a `line`.

    `read(path, columns)` gives a file's samples, each with its record, which has these further columns.
    Without a rule for the split, samples with the same `group_of` stay together.
    """

    def __init__(
        self,
        *splits: Any,
        read: Callable[[DataPath, Wanted], Iterable[tuple[Record, T]]],
        class_of: Callable[[T], Hashable] | None = None,
        group_of: Callable[[T], Hashable] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(*splits, **options)
        self.read, self.class_of, self.group_of = read, class_of, group_of

    def lines(self, split: str) -> Indices:
        samples: list[Any] = self.samples(split)
        return np.array([sample.line for sample in samples], np.int64)

    def _whole(self, path: DataPath) -> list[T]:
        return [sample for _, sample in self.read(path, {})]

    def _carve(self, path: DataPath) -> dict[str, list[T]]:
        rule, samples, lines, cells = self.rule, [], [], []
        for record, sample in self.read(path, {"split": rule.column} if rule else {}):
            samples.append(sample)
            if rule:
                lines.append(record.line)
                cells.append(record.text(rule.column))
        keys = self._keys(path, Coded.of(cells), lines, rule) if rule else None
        if self.group_of and not rule:
            keys = Coded.of(map(self.group_of, samples))
        parts = self._parts(samples, keys, Coded.of(map(self.class_of, samples)) if self.class_of else None)
        return {name: [samples[index] for index in rows.tolist()] for name, rows in parts.items()}
