"""Which model a config gets that names none, now that its task has a better one, and how that model is trained."""

from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase
from typing import Any, Protocol, runtime_checkable

from trainkit.config.node import Node
from trainkit.data.task import Declared, FormerModel
from trainkit.registry import lookup
from trainkit.signature import signature_of


@runtime_checkable
class HasRecipe(Protocol):
    """The class of a model that is best trained in a way of its own."""

    def recipe(self, facts: Mapping[str, Any]) -> dict[str, Any]:
        """Sections that replace the task's defaults."""


def recipe_of(model: HasRecipe, facts: Mapping[str, Any], root: Node) -> dict[str, Any]:
    """A config that lists its own metrics is monitored by the first of them, whatever the recipe says."""
    sections = model.recipe(facts)
    if (metrics := root.value.get("metrics")) and not metrics.appends:
        sections.get("trainer", {}).pop("monitor", None)
    return sections


def model_for_weights(declared: Declared, names: Collection[str]) -> dict[str, Any]:
    """The default model of a run that resumes, or that starts from weights: the one that has tensors of these names."""
    if not (declared.former_model and names):
        return {}
    is_former = not set(names).isdisjoint(declared.former_model.parameters)
    return {"model": declared.former_model.name if is_former else declared.defaults["model"]}


def key_for_former(root: Node, former: FormerModel) -> str | None:
    """The key that shows a config without `model.type` to be written for the former model."""
    model = root.value.get("model")
    if model and (not isinstance(model.value, dict) or "type" in model.value):
        return None
    if model and model.value:
        is_its_own = model.value.keys() <= signature_of(lookup("model", former.name)).options.keys()
        return f"model.{next(iter(model.value))}" if is_its_own else None
    if root.get("trainer.updater"):  # it may call the model and expect a tensor
        return "trainer.updater"
    for section in ("optimizer", "trainer.freeze", "trainer.blocks", "trainer.init_from.into", "extensions"):
        for key, node in found.walk(section) if (found := root.get(section)) else ():
            if isinstance(node.value, str) and _names_part(node.value.removeprefix("model."), former.parameters):
                return key
    return None


def _names_part(glob: str, parameters: Collection[str]) -> bool:
    """By a glob, or by a path that begins as a parameter's does."""
    start = glob.partition(".")[0]
    return any(
        fnmatchcase(name, glob) or fnmatchcase(name, f"{glob}.*") or name.startswith(f"{start}.") for name in parameters
    )
