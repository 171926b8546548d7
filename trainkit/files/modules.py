"""Python files that are imported by their path, since no `import` statement could name them."""

import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

_paths: dict[str, Path] = {}


def import_file(name: str, file: Path) -> ModuleType:
    spec: Any = importlib.util.spec_from_file_location(name, file)
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[name]
        raise
    _paths[name] = file
    return module


class ImportedFiles:
    """Unpickling it imports those files, so that a new process finds the classes that are pickled after it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return _import_all, ({name: file for name, file in _paths.items() if name in sys.modules and file.exists()},)


def _import_all(paths: dict[str, Path]) -> None:
    for name, file in paths.items():
        if name not in sys.modules:
            import_file(name, file)
