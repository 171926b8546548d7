"""The parameters by layer, who optimizes them, and those that training never reaches."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

from torch import Tensor, nn

from trainkit.data.survey.findings import Findings
from trainkit.engine.update.layers import layers_of
from trainkit.engine.update.nonfinite import dense_values
from trainkit.errors import counted, listed
from trainkit.registry import is_built_in
from trainkit.training.trainer import Trainer


def full_rate(group: Mapping[str, Any]) -> float | None:
    """A group's rate as it is configured, whatever a schedule has made of it."""
    rate = group.get("max_lr", group.get("initial_lr", group.get("lr")))
    return None if rate is None else float(rate)


def list_layers(trainer: Trainer, report: Findings) -> None:
    named = trainer.train_step.objective.named_parameters()
    owners = {
        parameter: {"name": name, "type": type(optimizer).__name__, "lr": full_rate(group)}
        for name, optimizer in trainer.train_step.optimizers.named.items()
        for group in optimizer.param_groups
        for parameter in group["params"]
        if parameter.requires_grad
    }
    layers = [
        {
            "name": name,
            "parameters": sum(p.numel() for p in parameters.values()),
            "trainable": sum(p.numel() for p in parameters.values() if p.requires_grad),
            "optimizers": list({str(owners[p]): owners[p] for p in parameters.values() if p in owners}.values()),
        }
        for name, parameters in layers_of(named).items()
    ]
    report.model |= {key: sum(layer[key] for layer in layers) for key in ("parameters", "trainable")}  # type: ignore[misc]
    report.model["layers"] = layers
    if idle := [name for name, parameter in named.items() if parameter.requires_grad and parameter not in owners]:
        report.warn(
            "not_optimized",
            f"no optimizer owns {counted(len(idle), 'trainable parameter')}: {listed(idle)}",
            "Add them to an optimizer's params, or to trainer.freeze if they are to stay as they are.",
        )
    if hidden := list(_unregistered(trainer.model, set(named.values()))):
        report.warn(
            "unregistered_parameters",
            f"{listed(hidden)} holds parameters in a plain list or dict, so they are neither trained nor saved",
            "Use nn.ModuleList, nn.ModuleDict or nn.ParameterList.",
        )
    if all(owner["lr"] == 0 for owner in owners.values()):
        is_known = is_built_in(trainer.updater) and not trainer.extension_list.has_own
        message = "every learning rate is 0, so no weight will change"
        report.add("error" if is_known else "warning", "nothing_learns", message, "Set optimizer.lr above 0.")


def _unregistered(model: nn.Module, known: set[nn.Parameter]) -> Iterator[str]:
    for path, module in model.named_modules():
        for name, value in vars(module).items():
            items = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
            held = [p for item in items for p in (item.parameters() if isinstance(item, nn.Module) else [item])]
            if any(isinstance(p, nn.Parameter) and p.requires_grad and p not in known for p in held):
                yield f"{path}.{name}".lstrip(".")


class GradientWatch(ExitStack):
    """Through hooks, since an updater may clear the gradients."""

    def __init__(self, trainer: Trainer) -> None:
        super().__init__()
        optimized = set(trainer.train_step.optimizers.parameters(None))
        named = trainer.train_step.objective.named_parameters()
        self.parameters = {name: p for name, p in named.items() if p in optimized and p.numel()}
        self.is_usual = is_built_in(trainer.updater)
        self.is_nonzero: dict[str, bool] = {}
        for name, parameter in self.parameters.items():
            self.enter_context(parameter.register_post_accumulate_grad_hook(partial(self._see, name)))

    def _see(self, name: str, parameter: Tensor) -> None:
        if not self.is_nonzero.get(name) and parameter.grad is not None:
            self.is_nonzero[name] = bool(dense_values(parameter.grad).any())

    def report(self, report: Findings) -> None:
        """Zero counts only for a whole layer: a row for a rare case has none in most batches."""
        if self.is_usual and not any(self.is_nonzero.values()):
            fix = (
                "Look for an argmax, a rounding or a factor of 0 before the loss, and for targets that are all ignored."
            )
            report.add("error", "nothing_learns", "every gradient was zero in every step", fix)
            return
        if unreached := [name for name in self.parameters if name not in self.is_nonzero]:
            report.warn(
                "no_gradient",
                f"no gradient reached {counted(len(unreached), 'parameter')}: {listed(unreached)}",
                "Use them in forward, with no detach() or no_grad() after them; or remove or freeze them.",
            )
        layers = layers_of({name: p for name, p in self.parameters.items() if name in self.is_nonzero})
        if dead := [layer for layer, names in layers.items() if not any(map(self.is_nonzero.get, names))]:
            report.warn(
                "zero_gradient",
                f"the gradient was zero in every step for {counted(len(dead), 'layer')}: {listed(dead)}",
                "Look after them for ReLUs that never fire, weights that start at zero, or a step such as round().",
            )
