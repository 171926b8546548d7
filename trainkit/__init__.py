"""Train PyTorch models from a YAML file, and resume them bit for bit.

The names in `__all__` are the public API. They load on first use, so importing trainkit imports no torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trainkit.build.create import create
    from trainkit.engine.reporter import report
    from trainkit.errors import InputError, Interrupted, RunError
    from trainkit.evaluator import Evaluator
    from trainkit.registry import register
    from trainkit.trainer import Trainer
    from trainkit.workflows.check import check
    from trainkit.workflows.diagnose import diagnose
    from trainkit.workflows.load import load
    from trainkit.workflows.train import train

__version__ = "0.1.0"
__all__ = [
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
    "Evaluator": "evaluator",
    "InputError": "errors",
    "Interrupted": "errors",
    "RunError": "errors",
    "Trainer": "trainer",
    "check": "workflows.check",
    "create": "build.create",
    "diagnose": "workflows.diagnose",
    "load": "workflows.load",
    "register": "registry",
    "report": "engine.reporter",
    "train": "workflows.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'trainkit' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"trainkit.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
