"""The folder that a run writes: its lock, and which checkpoint in it to use."""

import os
import shutil
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any

from trainkit.engine.storage.checkpoint import DamagedError, read_checkpoint, with_shards
from trainkit.engine.storage.shards import remove_unused
from trainkit.errors import InputError, RunError, listed
from trainkit.files import layout
from trainkit.files.folds import holds_folds
from trainkit.files.run_files import locked, read_summary
from trainkit.files.writing import aside_of, writing
from trainkit.notes import note


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def locked_if_used(self) -> AbstractContextManager[None]:
        """Creates nothing, and lets a folder on a read-only disk be read."""
        return locked(self.path) if os.access(self.path / layout.LOCK, os.W_OK) else nullcontext()

    def summary(self) -> dict[str, Any]:
        return read_summary(self.path)

    def best_path(self) -> Path:
        with suppress(ValueError, TypeError, KeyError):
            return self.path / layout.check_best_name(self.summary()["best_name"])
        return self.path / "best.pt"

    def holds_run(self) -> bool:
        if self.summary():
            return True
        with suppress(InputError):
            return self.read_last(quiet=True) is not None
        return False

    def own_files(self) -> list[Path]:
        named = [*(self.path / name for name in layout.FILES), self.best_path()]
        found = [*named, *map(aside_of, named), *(path for glob in layout.PATTERNS for path in self.path.glob(glob))]
        linked = [
            path for path in (self.path / layout.SHARDS, self.path / layout.KEPT / layout.SHARDS) if path.is_symlink()
        ]
        found = [path for path in found if not any(map(path.is_relative_to, linked))]
        return [path for path in found if path.exists() or path.is_symlink()]

    def check_writable(self, best_name: str, may_hold_run: bool) -> None:
        with self.locked_if_used():
            self.check_contents(best_name, may_hold_run)

    def check_contents(self, best_name: str, may_hold_run: bool) -> None:
        """Refuse to write over a run by accident, over somebody's own files, or through a link."""
        written = (*layout.FILES, layout.TENSORBOARD, layout.KEPT, layout.REPLACED)
        if links := [self.path / name for name in written if (self.path / name).is_symlink()]:
            raise InputError(f"{links[0]} is a link, which a run never writes through; copy it in", "trainer.out")
        if not self.holds_run():
            if taken := listed(name for name in (*layout.FILES, best_name) if (self.path / name).exists()):
                raise InputError(f"{self.path} holds no run, but has {taken}; pick another folder", "trainer.out")
        elif not may_hold_run:
            fix = "pass --resume or --overwrite, or pick another folder"
            raise InputError(f"{self.path} holds a run; {fix}", "trainer.out")
        elif self.summary() and (best := self.path / best_name) != self.best_path() and best.exists():
            raise InputError(f"{best} is no file of the run there; pick another name", "trainer.best_name")

    def clear(self) -> None:
        """Remove what a run wrote and nothing else. The summary goes last, as it marks the folder as a run's."""
        with writing(self.path):
            for path in reversed(self.own_files()):
                path.unlink()
        for parent in (self.path, self.path / layout.KEPT):
            remove_unused(parent)
        for name in (layout.TENSORBOARD, layout.KEPT):
            with suppress(OSError):
                (self.path / name).rmdir()

    def begin_replacing(self) -> None:
        """The old run waits in a folder of its own until the new one has taken a step."""
        self.end_replacing()
        _move(self, RunFolder(self.path / layout.REPLACED))

    def end_replacing(self, rollback: bool = False) -> None:
        if (old := RunFolder(self.path / layout.REPLACED)).path.exists():
            if rollback:
                self.clear()
                _move(old, self)
            old.clear()
            with suppress(OSError):
                old.path.rmdir()

    def discard(self) -> None:
        with suppress(OSError, RunError):
            self.clear()
            (self.path / layout.LOCK).unlink()
            self.path.rmdir()

    def set_aside_damaged(self, name_in_use: str) -> None:
        """Or the next save would push a damaged `last.pt` over the fallback that is whole."""
        if name_in_use == layout.PREVIOUS and (self.path / layout.LAST).exists():
            with writing(self.path):
                (self.path / layout.LAST).replace(self.path / layout.DAMAGED)

    def resumable(self) -> tuple[Path, dict[str, Any]] | None:
        """What a resume starts from. None means from the beginning."""
        last = self.read_last()
        if last is None and self.summary().get("status") == "finished":
            raise InputError(f"{self.path} finished, but its {layout.LAST} is gone; --overwrite starts it again")
        return last

    def copy_from(self, source: "RunFolder") -> None:
        """Checkpoints go last, so that a copy which was cut short has nothing to resume from."""
        for path in sorted(source.own_files(), key=lambda path: path.name in (layout.LAST, layout.PREVIOUS)):
            target = self.path / path.relative_to(source.path)
            if path.is_file() and not path.is_symlink() and path.name != layout.TRACKED:  # a copy is tracked on its own
                with writing(target):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(path, target)

    def read_last(self, quiet: bool = False) -> tuple[Path, dict[str, Any]] | None:
        """The newest resumable checkpoint that is whole. None if there never was one."""
        damage: list[str] = []
        for path in (self.path / layout.LAST, self.path / layout.PREVIOUS):
            if path.exists():
                try:
                    checkpoint = read_checkpoint(path)
                except DamagedError as error:
                    damage.append(str(error))
                    continue
                if damage and not quiet:
                    note(f"{damage[0]}; using {layout.PREVIOUS}, from step {checkpoint['step']}")
                return path, checkpoint
        if damage:
            raise InputError("\n".join([*damage, "there is no older checkpoint to fall back to; restore a copy"]))
        return None


def _move(source: RunFolder, target: RunFolder) -> None:
    with writing(target.path):
        for path in reversed(source.own_files()):
            (moved := target.path / path.relative_to(source.path)).parent.mkdir(parents=True, exist_ok=True)
            path.replace(moved)
    source.clear()


def read_run(path: Path) -> tuple[Path, dict[str, Any]]:
    """A checkpoint file, or a run folder's best checkpoint, else its last. Its weights are whole."""
    file, checkpoint = find_checkpoint(path)
    return file, with_shards(checkpoint)


def find_checkpoint(path: Path) -> tuple[Path, dict[str, Any]]:
    if not path.is_dir():
        return path, read_checkpoint(path)
    if holds_folds(path):
        problem = f"{path} holds the folds of a cross-validation, whose ensemble is for eval, predict and serve"
        raise InputError(f"{problem}; here, name one fold, such as {path / 'fold-1'}")
    folder = RunFolder(path)
    if folder.best_path().exists():
        return folder.best_path(), read_checkpoint(folder.best_path())
    if last := folder.read_last():
        return last
    if (path / layout.SWEEP_RECORD).exists():
        raise InputError(f"{path} is a sweep; name one of its runs, which `trainkit compare {path}` ranks")
    runs = layout.numbered_runs(path)
    raise InputError(f"{path} holds no checkpoint" + (f"; its newest run is {runs[-1]}" if runs else ""))
