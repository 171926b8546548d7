"""A checkpoint or a run folder is data: it runs no code unless the user says so."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from trainkit.assembly.code import local_file
from trainkit.config.load import absolute
from trainkit.config.node import CODE, Node
from trainkit.errors import InputError, shown
from trainkit.hub.repository import is_building_base

_SPARE_NUMBERS = 10**7


class UntrustedCodeError(InputError):
    def __init__(self, source: str, names: list[str]) -> None:
        self.source = source
        self.names = [name if name.isprintable() else shown(name) for name in dict.fromkeys(names)]
        fix = "Nothing was run. --trust-code (trust_code=True in Python) runs this code; pass it only if you trust it."
        super().__init__("\n".join([f"{source} names code:", *(f"  {name}" for name in self.names), fix]))

    def __reduce__(self) -> tuple[type, tuple[str, list[str]]]:
        return UntrustedCodeError, (self.source, self.names)


def named_code(root: Node) -> Iterator[Node]:
    """Found by form alone, since reading a signature would take an import."""
    for key, node in root.walk():
        if isinstance(node.value, str):
            match = CODE.fullmatch(node.value)
            is_code = match and (key.rpartition(".")[2] == "type" or match["module"].endswith(".py"))
            if is_code or key.partition(".")[0] == "imports":
                yield node


def admit_code(root: Node, trust_code: bool, code_dir: Path | None) -> None:
    """Point stored code to where it is now, and refuse it unless it is trusted."""
    stored = [node for node in named_code(root) if not node.origin.trusted]
    for node in stored:
        match = CODE.fullmatch(node.value)
        module, name = (match["module"], f":{match['name']}") if match else (node.value, "")
        if module.endswith(".py"):
            file = absolute(module, node.origin.folder)
            node.value = f"{_moved(file, code_dir) if code_dir else file}{name}"
        elif found := local_file(module, *filter(None, [code_dir, Path.cwd()])):
            node.value = f"{found}{name}"
    if stored and not trust_code:
        raise UntrustedCodeError(stored[0].origin.where, [node.value for node in stored])


def _moved(file: Path, code_dir: Path) -> Path:
    """The longest tail of the old path that exists in the new folder. Some files may not have moved."""
    tails = (code_dir.joinpath(*file.parts[start:]) for start in range(1, len(file.parts)))
    return next((path for path in (*tails, file) if path.is_file()), code_dir / file.name).resolve()


@contextmanager
def no_larger_than(weights: Mapping[str, Any]) -> Iterator[None]:
    """Stops a small file from describing a huge model. A parameter is counted before its memory is touched."""
    stored = {t.untyped_storage().data_ptr() or id(t): t.numel() for t in weights.values() if _is_dense(t)}
    room = {"numbers": 4 * sum(stored.values()) + _SPARE_NUMBERS, "modules": 100 * len(weights) + 1000}

    def spend(what: str, amount: int) -> None:
        room[what] -= 0 if is_building_base.get() else amount
        if room[what] < 0:
            raise InputError("the config describes a far larger model than the weights that are stored", "model")

    hooks = nn.modules.module
    with (
        hooks.register_module_module_registration_hook(lambda *_: spend("modules", 1)),
        hooks.register_module_parameter_registration_hook(
            lambda module, name, parameter: spend("numbers", parameter.numel() if _is_dense(parameter) else 0)
        ),
    ):
        yield


def _is_dense(value: Any) -> bool:
    return isinstance(value, Tensor) and not value.is_sparse and not nn.parameter.is_lazy(value)
