"""A config that has been checked."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from trainkit.assembly.spec import Spec, map_specs
from trainkit.config.node import Node
from trainkit.config.save import without_credentials

SECTIONS = ("imports", "seed", "data", "model", "loss", "optimizer", "scheduler", "metrics", "trainer", "extensions")


@dataclass
class Experiment:
    root: Node
    trust_code: bool
    defaults_pending: bool = False  # the task has more defaults to give once it has read its data
    imports: list[str] = field(default_factory=list)
    seed: int = 0
    specs: dict[str, Any] = field(default_factory=dict)  # by section: a Spec, a list of them, or None

    def __getitem__(self, section: str) -> Spec:
        spec: Spec = self.specs[section]
        return spec

    def all(self, section: str) -> list[Spec]:
        found = self.specs.get(section)
        return [spec for spec in (found if isinstance(found, list) else [found]) if spec]

    def option(self, name: str) -> Any:
        """A plain option of `trainer`."""
        return self["trainer"].settings[name].value

    def saved(self, fact_names: Collection[str]) -> dict[str, Any]:
        sections = {name: self.specs[name] for name in SECTIONS if name in self.specs}
        config = {"imports": self.imports, "seed": self.seed} | map_specs(lambda spec: spec.saved(fact_names), sections)
        del config["trainer"]["out"]
        return dict(without_credentials(config))
