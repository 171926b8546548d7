"""The data that a loaded run is given: whether a split is still the run's own, and what to know about a file."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from trainkit.assembly.kinds import EXTRAS
from trainkit.config.node import Node
from trainkit.data.readers.shards import DataPath, PathList, data_path, parts_of, shards_of
from trainkit.data.readers.tables.table import format_by_suffix
from trainkit.data.task import ReadsFiles, ReadsShards, Task
from trainkit.errors import InputError, suggest
from trainkit.notes import note

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]


class RunData:
    def __init__(self, root: Node, task: Task, stored: Mapping[str, Any]) -> None:
        self._root, self._task = root, task
        self.fingerprints, self._as_trained = stored["data"]["fingerprints"], stored["config"].get("data") or {}

    def path(self, given: Paths) -> DataPath:
        path = data_path(Path(given) if isinstance(given, str | os.PathLike) else list(map(Path, given)))
        if isinstance(path, PathList) and not isinstance(self._task, ReadsShards):
            raise InputError("this task reads one file at a time; name one")
        return path

    def note_if_trained_on(self, path: DataPath) -> None:
        train = self._as_trained.get("train")
        for part in parts_of(path):
            if str(part.resolve()) in (train if isinstance(train, list) else [train]):
                note(f"{part} is what the model trained on, so these scores say little about new data")
                return

    def note_encoding(self, path: DataPath) -> None:
        """Most single-byte encodings accept any bytes, so a file in another one is garbled and not refused."""
        data = self._root.nearest("data")
        encoding = data.children().get("encoding")
        if not encoding or encoding.origin.trusted or re.match(r"(?i)utf[-_ ]?8", str(encoding.value)):
            return
        is_the_runs = any(node.value == str(parts_of(path)[0].resolve()) for _, node in data.walk())
        if not is_the_runs and format_by_suffix(shards_of(path)[0]) not in ("xlsx", "parquet", "arrow"):
            note(f"{path}: read as {encoding.value}, like the run's own files; if it is UTF-8, add data.encoding=utf-8")

    def checked(self, split: str) -> str:
        """The split, if its data is still what the run had."""
        other = "eval --data FILE or predict FILE" if isinstance(self._task, ReadsFiles) else "an override of data.dev"
        if split not in self._task.splits:
            raise InputError(
                f"this run has no {split} split; for --split, {suggest(split, self._task.splits)}, or use {other}"
            )
        try:
            fingerprint = self._task.fingerprint(split)
        except InputError as error:
            raise InputError(
                f"{error.message}\nThe {split} split cannot be read; to score other data, use {other}"
            ) from None
        sources = [node for name, node in self._root.value["data"].children().items() if name not in EXTRAS["data"]]
        is_overridden = any(node.origin.trusted for source in sources for _, node in source.walk())
        if fingerprint != self.fingerprints.get(split) and not is_overridden:
            raise InputError(f"the {split} data has changed since training; to score it as it is now, use {other}")
        if fingerprint != self.fingerprints.get(split) and isinstance(self._as_trained.get(split), float):
            note(f"with these overrides {split} is not the share that was held out, so it may hold training samples")
        return split
