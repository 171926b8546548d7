"""Train PyTorch models from a YAML file, and resume them bit for bit.

The names in `__all__` are the public API. They load on first use, so importing trainkit imports no torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from trainkit.version import __version__ as __version__

if TYPE_CHECKING:
    from trainkit.assembly.create import create
    from trainkit.engine.scoring.reporter import report
    from trainkit.engine.storage.axes import Axis
    from trainkit.errors import InputError, Interrupted, RunError
    from trainkit.inference.load import load
    from trainkit.registry import register
    from trainkit.training.evaluator import Evaluator
    from trainkit.training.trainer import Trainer
    from trainkit.workflows.check import check
    from trainkit.workflows.diagnose import diagnose
    from trainkit.workflows.train import train

__all__ = [
    "Axis",
    "Evaluator",
    "InputError",
    "Interrupted",
    "RunError",
    "Trainer",
    "check",
    "create",
    "diagnose",
    "load",
    "register",
    "report",
    "train",
]

_HOMES = {
    "Axis": "engine.storage.axes",
    "Evaluator": "training.evaluator",
    "InputError": "errors",
    "Interrupted": "errors",
    "RunError": "errors",
    "Trainer": "training.trainer",
    "check": "workflows.check",
    "create": "assembly.create",
    "diagnose": "workflows.diagnose",
    "load": "inference.load",
    "register": "registry",
    "report": "engine.scoring.reporter",
    "train": "workflows.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'trainkit' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"trainkit.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
