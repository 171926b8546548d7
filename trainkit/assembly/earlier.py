"""The run that `trainer.init_from` names: its task as it was fitted, and how a new task goes on from that."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from trainkit.assembly.checking.experiment import check_config
from trainkit.assembly.kinds import EXTRAS
from trainkit.assembly.spec import Experiment
from trainkit.config.load import stored_config
from trainkit.data.encoder import BringsEncoder
from trainkit.data.task import Continues, RemembersRows, Task
from trainkit.engine.options import WeightSource
from trainkit.engine.storage.axes import names_of
from trainkit.engine.storage.resume_checks import portable
from trainkit.engine.storage.weights import NamedSource, read_source, state_dict_in
from trainkit.errors import InputError
from trainkit.notes import note, silenced


@dataclass(frozen=True)
class EarlierRun:
    source: WeightSource
    tensor_names: list[str]  # as the model would have them
    data: dict[str, Any] = field(default_factory=dict)  # its checkpoint's; plain weights have none
    task: Task | None = None

    @classmethod
    def of(cls, experiment: Experiment, build_task: Callable[[Experiment], Task]) -> "EarlierRun | None":
        if not (given := experiment.option("init_from")):
            return None
        source = given if isinstance(given, WeightSource) else WeightSource(given)
        stored = read_source(source)[1]
        names = [f"{source.into}.{name}".lstrip(".") for name in state_dict_in(stored, {})]
        config, data = (stored.get(key) if isinstance(stored, dict) else None for key in ("config", "data"))
        if not (isinstance(config, dict) and isinstance(data, dict)):
            return cls(source, names)
        if not all(isinstance(data.get(key), dict) for key in ("state", "facts", "fingerprints")):
            return cls(source, names)
        try:
            with silenced():
                task = build_task(_experiment_of(config, source, experiment))
                task.load_state_dict(data["state"])
        except (InputError, LookupError, TypeError, ValueError):  # it names other code, or had another kind of encoder
            return cls(source, names, data)
        return cls(source, names, data, task)

    def fit(self, task: Task, experiment: Experiment) -> None:
        older = self.task if type(self.task) is type(task) else None
        if older and isinstance(task, RemembersRows):
            task.avoid_rows_of(older, self.data["fingerprints"]["train"])
        if older and isinstance(task, Continues):
            task.fit_from(older)
        else:
            task.fit()
        settings = experiment["data"].settings
        shares = [name for name in ("dev", "test") if name in settings and isinstance(settings[name].value, float)]
        is_unchecked = shares and self.data and not (older and isinstance(task, RemembersRows))
        if is_unchecked and task.fingerprint("train") != self.data["fingerprints"].get("train"):
            note(
                f"data.{shares[0]} may hold samples that {self.source.path} trained on, since its training data was"
                f" another; for a score to trust, give {shares[0]} data of its own"
            )

    def first_facts(self, task: Task) -> dict[str, Any] | None:
        """The sizes in the first of the runs that led here. A table whose size follows from these keeps it."""
        if type(self.task) is not type(task):
            return None
        facts = self.data["facts"]
        return facts.get("first_facts") or {name: fact for name, fact in facts.items() if _is_size(fact)}

    def weights_for(self, task: Task) -> NamedSource:
        return NamedSource(self.source.path, self.source.into, names_of(self.task), names_of(task))


def _experiment_of(config: dict[str, Any], source: WeightSource, current: Experiment) -> Experiment:
    """Enough to build the old task. Of code, it runs only the task and the model that today's config names too."""
    data = {name: value for name, value in dict(config["data"]).items() if name not in EXTRAS["data"]}
    root = stored_config({"data": data}, source.path)
    if portable(data["type"]) == portable(current["data"].type):
        named = current.root.value["data"]
        root.value["data"].value["type"] = named.get("type") or named
    if any(isinstance(model.factory, BringsEncoder) for model in current.all("model")):
        root.value["model"] = current.root.value["model"]
    return check_config(root, trust_code=False, training=False)


def _is_size(fact: Any) -> bool:
    return all(type(item) is int for item in (fact if isinstance(fact, list) else [fact]))
