"""Imports the code that a config names."""

import hashlib
import importlib
import re
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from trainkit.config.load import absolute
from trainkit.config.node import CODE, Origin
from trainkit.errors import InputError, suggest
from trainkit.files.modules import import_file


def load_object(address: str, origin: Origin) -> tuple[Any, str]:
    """The object, and an address that finds it from any folder."""
    match = CODE.fullmatch(address)
    if not match:
        forms = "code is written ./file.py:Name or package.module:Name"
        if re.fullmatch(r"\w[\w-]*/[\w.-]+(?<!\.py)", address):
            forms += f", and a model on the hub {{type: pretrained, name: {address}}}"
        raise InputError(f"{address!r} is no name; {forms}")
    found: Any
    found, place = load_module(match["module"], origin)
    for name in match["name"].split("."):
        if not hasattr(found, name):
            own = [key for key, value in vars(found).items() if callable(value) and not key.startswith("_")]
            raise InputError(f"{match['module']} has no {name}; {suggest(name, own)}")
        found = getattr(found, name)
    if not callable(found):
        raise InputError(f"{match['name']} is a {type(found).__name__}, not a class or a function")
    return found, f"{place}:{match['name']}"


def load_module(name: str, origin: Origin) -> tuple[ModuleType, str]:
    """A file, a module beside the config or in the working directory, or an installed module."""
    file = absolute(name, origin.folder) if name.endswith(".py") else local_file(name, origin.folder, Path.cwd())
    if file is None:
        try:
            return importlib.import_module(name), name
        except ModuleNotFoundError as error:
            if not f"{name}.".startswith(f"{error.name}."):  # the module is there, and one of its imports is not
                raise
            raise InputError(f"there is no module {name}; install it, or name a file as ./file.py") from None
    if not file.is_file():
        raise InputError(f"there is no file {file}" + "; --code-dir says where it is now" * (not origin.trusted))
    return _load_file(file), str(file)


def local_file(module: str, *folders: Path) -> Path | None:
    """The file of a module that is in one of the folders. Nothing is imported."""
    if not all(part.isidentifier() for part in module.split(".")):
        raise InputError(f"{module!r} is neither a module nor a file that ends in .py")
    stem = Path(*module.split("."))
    files = [folder / file for folder in folders for file in (stem.with_suffix(".py"), stem / "__init__.py")]
    return next((file.resolve() for file in files if file.is_file() and not module.startswith("trainkit.")), None)


def _load_file(file: Path) -> ModuleType:
    """Once, and under the name by which its neighbours import it, as if a script beside it had."""
    for module in list(sys.modules.values()):
        loaded = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        if isinstance(loaded, str) and loaded.endswith(file.name) and Path(loaded).resolve() == file:
            return module
    root, parts = file.parent, [] if file.stem == "__init__" else [file.stem]
    while (root / "__init__.py").is_file():
        root, parts = root.parent, [root.name, *parts]
    cwd = [Path.cwd()] if file.is_relative_to(Path.cwd()) else []  # for `from src.layers import ...`
    sys.path[:] = list(dict.fromkeys([str(root), *sys.path, *map(str, cwd)]))
    importlib.invalidate_caches()
    top = PathFinder.find_spec(parts[0], [str(root)])
    is_free = parts[0] not in sys.modules and parts[0] not in sys.stdlib_module_names
    is_ours = top and (is_free or getattr(sys.modules.get(parts[0]), "__file__", None) == top.origin)
    if is_ours and all(part.isidentifier() for part in parts):
        return importlib.import_module(".".join(parts))
    name = f"{file.stem.replace('.', '_')}_{hashlib.sha256(bytes(file)).hexdigest()[:8]}"
    return import_file(name, file)
