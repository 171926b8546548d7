"""Keeps the rows that earlier runs trained on out of a run's held-out shares, and records its own for later runs."""

import hashlib
import math
import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray

from trainkit.data.readers.shards import DataPath
from trainkit.data.splits.seen import Contents, Seen, row_keys
from trainkit.errors import InputError, counted
from trainkit.notes import note, silenced

Parts = dict[str, list[int]]
"""The indices of each split's rows."""


class Splits(Protocol):
    """What a history needs of `files.Splits`."""

    paths: dict[str, DataPath]
    shares: dict[str, float]
    seed: int
    split_keys: dict[str, list[Any]]

    @property
    def history(self) -> "History": ...

    def samples(self, split: str) -> Any: ...

    def decided_by(self, split: str) -> bytes: ...


@dataclass(frozen=True)
class Older:
    files: Splits
    fingerprint: str  # of its training split, as it was
    fingerprint_now: Callable[[], str]


@dataclass(frozen=True)
class _Chunks:
    """Can be read several times, and holds one chunk's cells at once."""

    contents: Callable[[Sequence[Any]], Contents]
    samples: Sequence[Any]
    size: int

    def __iter__(self) -> Iterator[Contents]:
        starts = range(0, len(self.samples), self.size)
        return (self.contents(self.samples[start : start + self.size]) for start in starts)


class History:
    chunk_rows = 20_000
    most_recorded = math.inf  # with more training rows a checkpoint has no record, and a later run reads them again

    def __init__(self, files: Splits, contents: Callable[[Sequence[Any]], Contents]) -> None:
        self.files, self.contents = files, contents
        self.seen: Seen | None = None  # a run of the first release has none
        self._older: Older | None = None
        self._inherited: Seen | None = None
        self.chosen: dict[str, Any] | None = None  # the held-out rows, where earlier runs had a say in them
        self._is_loaded = self._leaks = False

    def follow(self, older: Older) -> None:
        """Before any file is read."""
        self._older, self._inherited = older, older.files.history.seen

    @property
    def has_say(self) -> bool:
        """Whether earlier runs have a say in what is held out."""
        return bool(self._older or self.chosen)

    def steer(
        self,
        samples: Sequence[Any],
        split_keys: Sequence[Any],
        choose: Callable[[NDArray[np.bool_], Parts], Parts | None],
    ) -> Parts | None:
        """The rows to hold out, or None where they are the ordinary ones.

        `choose` is told which rows were trained on, and which were held out and may stay so.
        """
        files, path = self.files, self.files.paths["train"]
        if self.chosen:
            is_same = self.chosen["of"] == self._situation(len(samples))
            return {name: rows.tolist() for name, rows in self.chosen["rows"].items()} if is_same else None
        if not (seen := self._usable(list(self.contents(samples[:1])[0]))):
            return None
        is_trained, held = seen.sort(_Chunks(self.contents, samples, self.chunk_rows), split_keys)
        parts = choose(
            is_trained, {name: held[name] for name in held if files.shares.get(name, 0) >= seen.shares[name]}
        )
        if parts is None:
            return None
        if not all(parts.values()) or sum(map(len, parts.values())) == len(is_trained):
            self._leaks = True
            note(
                f"{path}: too few rows are new to hold out a share, so {' and '.join(parts)} will have rows that"
                " earlier runs trained on, and score too well; name a file of other rows"
            )
            return None
        sizes = ", and ".join(f"{name} has {len(rows):,}" for name, rows in parts.items())
        trained = f"{int(is_trained.sum()):,} of its {counted(len(is_trained), 'row')}"
        note(f"{path}: earlier runs trained on {trained}, which stay in train; of the others, {sizes}")
        rows = {name: torch.tensor(rows, dtype=torch.int32) for name, rows in parts.items()}
        self.chosen = {"of": self._situation(len(is_trained)), "rows": rows}
        return parts

    def state_dict(self) -> dict[str, Any]:
        """Its keys stand beside the task's own."""
        if not (self.seen or self._is_loaded) and len(self.files.samples("train")) <= self.most_recorded:
            self.seen = self.record(None)
        state = {"seen": self.seen and dict(vars(self.seen)), "held_out": self.chosen}
        return {key: value for key, value in state.items() if value}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.seen = Seen(**state["seen"]) if "seen" in state else None
        self.chosen, self._is_loaded = state.get("held_out"), True

    def _situation(self, num_rows: int) -> list[Any]:
        """Stored rows hold for this alone. Other changes to the file are found by its fingerprint."""
        return [num_rows, self.files.shares, self.files.seed]

    def record(self, among: Collection[str] | None) -> Seen:
        """This run's rows, known by all its columns or by those `among` some, after the rows of earlier runs."""
        files, train = self.files, self.files.samples("train")
        columns = sorted(name for name in self.contents(train[:1])[0] if among is None or name in among)
        before = self._inherited or self.seen
        seen = Seen(columns, before.filters if before else [], {}, dict(files.shares))
        seen.add_trained(row_keys(_Chunks(self.contents, train, self.chunk_rows), columns)[0])
        for split in () if self._leaks else files.shares:
            chunks = _Chunks(self.contents, files.samples(split), self.chunk_rows)
            seen.add_held(split, row_keys(chunks, columns, files.split_keys.get(split, ()))[1])
        return seen

    def _usable(self, columns: Collection[str]) -> Seen | None:
        """What is known of earlier runs' rows, in terms of the columns that today's file has."""
        if not self._older:
            return None
        seen, path = self._inherited, self.files.paths["train"]
        if not (seen and all(name in columns for name in seen.columns)):
            why = "lacks columns that its rows are known by" if seen else "kept no record of its rows"
            seen = self._inherited = _read_again(self._older, path, columns)
            if not seen:
                note(
                    f"{path}: the held-out share may have rows that the earlier run trained on, and score too well:"
                    f" {'this file' if self._older.files.history.seen else 'that run'} {why}, and the old data is no"
                    f" longer in {self._older.files.paths['train']}; put it back there, or name a file for dev"
                )
                return None
        seen.keep_filters_of(columns)
        return seen if seen.columns else None


def _read_again(older: Older, today: DataPath, columns: Collection[str]) -> Seen | None:
    """From the old data, if that is where it was, or is the start of a file that has grown since."""
    files, paths = older.files, older.files.paths
    with silenced(), suppress(InputError, OSError):
        if older.fingerprint_now() == older.fingerprint:
            return files.history.record(columns)
    for path in dict.fromkeys([paths["train"], today]):
        if not isinstance(path, Path) or not isinstance(paths["train"], Path):
            continue
        with silenced(), suppress(InputError, OSError), TemporaryDirectory() as folder:
            if size := _size_then(path, files.decided_by("train"), older.fingerprint):
                with Path(shutil.copyfile(path, Path(folder, paths["train"].name))).open("r+b") as copy:
                    copy.truncate(size)
                files.paths = dict.fromkeys(paths, Path(copy.name))
                try:
                    return files.history.record(columns)
                finally:
                    files.paths = paths
    return None


def _size_then(path: Path, decided_by: bytes, fingerprint: str) -> int | None:
    """The length of the file's start that has this fingerprint. Its last line may have had no end then."""
    running, size = hashlib.sha256(), 0
    with path.open("rb") as file:
        for line in file:
            text = line.rstrip(b"\r\n")
            for part in (text, line[len(text) :]):
                running.update(part)
                size += len(part)
                whole = running.copy()
                whole.update(decided_by)
                if whole.hexdigest() == fingerprint:
                    return size
    return None
