"""What a task may put between a model's own output and the losses, metrics and predictions."""

from typing import Any, Protocol

from torch import nn

_ATTRIBUTE = "_trainkit_readout"


class Readout(Protocol):
    """A forward hook. It is no module, so the model's `state_dict` stays its own, and averaging leaves it alone."""

    @property
    def needs_dev(self) -> bool:
        """Whether it is fitted again before each validation."""

    def __call__(self, model: nn.Module, inputs: Any, output: Any) -> Any: ...

    def reset(self) -> None:
        """Forget what was fitted."""

    def fit(self, batches: list[tuple[Any, Any]]) -> None:
        """On each dev batch's output, as it is after `reset`, and its target."""

    def remarks(self) -> list[str]:
        """What was fitted, in lines for the log."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


def attach(model: nn.Module, readout: Readout) -> None:
    vars(model)[_ATTRIBUTE] = readout
    model.register_forward_hook(readout)


def readout_of(model: nn.Module) -> Readout | None:
    return vars(model).get(_ATTRIBUTE)
