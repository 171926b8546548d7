"""A config as Python gives it: a file, or a dict, whose frames become Parquet files that it then names."""

import hashlib
import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from trainkit.config.load import absolute, dict_config, load_config
from trainkit.config.node import Node
from trainkit.data.frames import about_frames, library_of, parquet_bytes
from trainkit.errors import InputError
from trainkit.files.layout import CONFIG, FRAMES
from trainkit.files.writing import replacing, writing

Config = str | os.PathLike[str] | Mapping[str, Any]


class DictConfig:
    def __init__(self, config: Mapping[str, Any], overrides: Sequence[str]) -> None:
        self._files: dict[str, bytes] = {}
        self.root = dict_config(config, overrides, self._file_name)

    @property
    def name(self) -> str:
        """What stands for a config file's name: the label's column, or else the task."""
        named = self.root.get("data.label") or self.root.get("data.type")
        words = re.findall(r"[\w-]+", named.value) if named and isinstance(named.value, str) else []
        return "_".join(words)[:50] or "run"

    @contextmanager
    def kept_with(self, runs: Path) -> Iterator[None]:
        """Saves the frames in `trainer.out`, or else in `runs`, whose numbered runs share them."""
        out = self.root.get("trainer.out")
        home = absolute(out.text or str(out.value), out.origin.folder) if out else runs.resolve()
        new_folders = [folder for folder in (home / FRAMES, home, *home.parents) if not os.path.lexists(folder)]
        names, written = list(self._files), self.save(home / FRAMES)
        try:
            yield
        except InputError as error:  # a run that never began leaves nothing behind
            configs = [path.read_bytes() for path in (*home.glob(CONFIG), *home.glob(f"*/{CONFIG}"))]
            with suppress(OSError):
                for file in written:
                    if not any(file.name.encode() in config for config in configs):
                        file.unlink()
                for folder in new_folders if written else ():
                    folder.rmdir()
            raise about_frames(error, (home / FRAMES / name for name in names)) from None

    def save(self, folder: Path) -> list[Path]:
        """Writes the frames that `folder` lacks, and returns those files."""
        written = []
        for _, node in self.root.walk():
            if isinstance(node.value, str) and node.value in self._files:
                if not (path := folder / node.value).is_file():
                    own = path.with_suffix(f".{os.getpid()}")  # another process may be saving the same frame
                    with writing(path):
                        folder.mkdir(parents=True, exist_ok=True)
                        with replacing(own) as file:
                            file.write(self._files[path.name])
                        written.append(own.replace(path))
                node.value = str(path)
        self._files.clear()
        return written

    def _file_name(self, key: str, value: object) -> str:
        """Named by its contents, so a frame that has changed never replaces one that a run needs."""
        if not library_of(value):
            raise InputError(f"a config cannot hold {_described(value)}", key)
        try:
            content = parquet_bytes(value)
        except InputError as error:
            raise error.with_key(key) from None
        name = f"{hashlib.sha256(content).hexdigest()[:16]}.parquet"
        self._files[name] = content
        return name


@contextmanager
def opened(config: Config, overrides: Sequence[str]) -> Iterator[Node]:
    """For work that leaves no run, and so keeps no frame."""
    if not isinstance(config, Mapping):
        yield load_config(Path(config), overrides)
        return
    with tempfile.TemporaryDirectory() as folder:
        given = DictConfig(config, overrides)
        given.save(Path(folder))
        yield given.root


def _described(value: object) -> str:
    if callable(value):
        return "code; name it with trainkit.register and give that name, or pass your objects to trainkit.Trainer"
    return f"a {type(value).__name__}; give text, numbers, lists and dicts, and for data a file or a DataFrame"
