"""Where an export goes. Its files are written aside, and move into place once all of them are whole."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import Tensor

from trainkit.errors import InputError, RunError, listed
from trainkit.files.writing import without_nan
from trainkit.notes import note
from trainkit.system import sync
from trainkit.workflows.sources import Sources, refuse_to_replace

Rows = list[tuple[str, str]]
Description = dict[str, Any]

FORMAT = 1
_SUFFIXES = (".safetensors", ".onnx")
_MODEL_FILES = {"onnx": "model.onnx", "mlflow": "MLmodel"}


class Output:
    """A path with the format's suffix is the model's file. Any other is a folder, for a file called `model`."""

    def __init__(self, path: Path, format: str, overwrite: bool, sources: Sources) -> None:
        is_file = path.suffix.lower() in _SUFFIXES
        if is_file and path.suffix.lower() != f".{format}":
            other = f", or a file that ends in .{format}" if f".{format}" in _SUFFIXES else ""
            raise InputError(f"{path} does not suit --format {format}; name a folder{other}")
        self.path, self.overwrite, self.sources = path, overwrite, sources
        self.model = path if is_file else path / _MODEL_FILES.get(format, "model.safetensors")
        self.sizes: dict[Path, int] = {}  # in bytes, of each file and folder that was written

    @contextmanager
    def staging(self) -> Iterator[Path]:
        """Gives the place for the model's file. All that is written beside it goes along."""
        folder = self.model.parent
        try:
            existing = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
            if not existing.is_dir():
                raise InputError(f"cannot write {self.path}: {existing} is a file, not a folder")
            if existing == self.path and any(existing.iterdir()) and not self.overwrite:
                raise InputError(f"{self.path} is not empty; name a new folder, or pass --overwrite")
            self._require_free(self.model)
            aside = Path(tempfile.mkdtemp(".tmp", ".export-", existing))
        except OSError as error:
            raise InputError(f"cannot write {self.path}: {error.strerror}") from None
        try:
            yield aside / self.model.name
            self._move(aside)
        except OSError as error:
            raise RunError(f"cannot write {self.path}: {error.strerror or error}") from error
        finally:
            shutil.rmtree(aside)

    def _move(self, aside: Path) -> None:
        """The model's file comes last, so where it is there, so is the rest."""
        folder = self.model.parent
        files = (file.relative_to(aside) for file in aside.rglob("*") if file.is_file())
        names = sorted(files, key=lambda name: (str(name) == self.model.name, name))
        mode = next((aside / name).stat().st_mode for name in names if name.suffix in (".json", ".yaml"))
        for name in names:
            self._require_free(folder / name)
            (aside / name).chmod(mode)  # safetensors writes for the owner alone
            sync(aside / name)
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            top, size = folder / name.parts[0], (aside / name).replace(folder / name).stat().st_size
            self.sizes = {top: 0} | self.sizes | {top: self.sizes.get(top, 0) + size}
        sync(folder)
        if folder == self.path and (others := sorted(set(folder.iterdir()) - {aside, *self.sizes})):
            note(f"{folder} also holds files that are not from this export: {listed(file.name for file in others)}")

    def _require_free(self, file: Path) -> None:
        if file.is_dir():
            raise InputError(f"cannot write {file}: it is a folder")
        if os.path.lexists(file) and not self.overwrite:
            raise InputError(f"{file} exists; name another output, or pass --overwrite")
        refuse_to_replace(file, self.sources)


def write_description(model: Path, description: Description) -> None:
    """Into the model's file name plus `.json`. Tensors become lists."""
    text = json.dumps(without_nan({"format": FORMAT, **description}), indent=1, ensure_ascii=False, default=_plain)
    Path(f"{model}.json").write_text(text + "\n", "utf-8", "backslashreplace")  # a lone surrogate becomes an escape


def _plain(value: Any) -> Any:
    if isinstance(value, Tensor):
        return without_nan(value.tolist())
    return list(value) if isinstance(value, bytes | set) else str(value)
