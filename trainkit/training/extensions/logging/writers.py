"""Records as data: `metrics.jsonl`, and the same scalars for TensorBoard."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trainkit.files.layout import EVENTS, METRICS, TENSORBOARD
from trainkit.files.run_files import read_rows
from trainkit.files.writing import to_json, write_text, writing
from trainkit.training.view import TrainerView

_FLUSH_SECONDS = 5.0


class JsonLines:
    def __init__(self, folder: Path) -> None:
        self.path = folder / METRICS

    def initialize(self, trainer: TrainerView) -> None:
        """Steps after the checkpoint are about to be taken again."""
        rows = (row for row in read_rows(self.path.parent) if row["step"] <= trainer.step)
        write_text(self.path, "".join(f"{to_json(row)}\n" for row in rows))

    def write(self, record: Mapping[str, Any]) -> None:
        with writing(self.path), self.path.open("a", encoding="utf-8") as file:
            file.write(f"{to_json(record)}\n")


class TensorBoard:
    """Written anew from `metrics.jsonl` at each start, so that the two always agree."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def initialize(self, trainer: TrainerView) -> None:
        from tensorboardX.proto.event_pb2 import Event, SessionLog
        from tensorboardX.record_writer import RecordWriter

        self._event, self._flushed_at = Event, time.monotonic()
        self._began = time.time() - trainer.elapsed_time
        self.path = (self.folder / EVENTS.replace("*", str(time.time_ns()))).absolute()
        with writing(self.path):
            for old in self.folder.glob(EVENTS):
                old.unlink()
            (self.folder / TENSORBOARD).mkdir(exist_ok=True)
            self._file = RecordWriter(str(self.path))
            self._file.write(Event(wall_time=self._began, file_version="brain.Event:2").SerializeToString())
            # Tells a TensorBoard that is already open to forget what it read from the old file.
            start = Event(wall_time=self._began, session_log=SessionLog(status=SessionLog.START))
            self._file.write(start.SerializeToString())
        for row in read_rows(self.folder):
            self.write(row)

    def write(self, record: Mapping[str, Any]) -> None:
        event = self._event(wall_time=self._began + record.get("elapsed", 0), step=record["step"])
        for key, value in record.items():
            if key not in ("step", "elapsed") and isinstance(value, int | float):
                event.summary.value.add(tag=key, simple_value=value)
        with writing(self.path):
            self._file.write(event.SerializeToString())
            if time.monotonic() - self._flushed_at > _FLUSH_SECONDS:  # a flush also syncs, which is slow
                self._file.flush()
                self._flushed_at = time.monotonic()

    def finalize(self) -> None:
        with writing(self.path):
            self._file.close()
