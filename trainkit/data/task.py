"""What the `data` section of a config builds. `docs/writing-a-task.md` shows how to write one.

Every task is a `Task`. Each further protocol is something more that it can do, and that a command asks for.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from trainkit.data.columns.inputs import Input as Input
from trainkit.data.readers.shards import DataPath
from trainkit.engine.storage.axes import Names as Names
from trainkit.heads.head import Head, Outcome, Pair
from trainkit.heads.head import logits_of as logits_of

if TYPE_CHECKING:  # so that a run does not wait for what only `init` and `check` use
    from trainkit.data.profile import Guess, Profile
    from trainkit.data.readers.tables.batch import Batch
    from trainkit.data.survey import Split, Survey

RunModel = Callable[[Sequence[Any]], Any]
"""Collates samples, whose target is None, and gives the model's output for them in eval mode."""


class Task(Protocol):
    """The constructor reads nothing, so that a checkpoint opens where its data files are gone."""

    @property
    def splits(self) -> list[str]:
        """`train`, and where given `dev`, and `test` or the names of several test sets. Reads nothing."""

    def fit(self) -> None:
        """Learn the state, such as the vocabulary, from the training split alone."""

    def facts(self) -> dict[str, Any]:
        """Plain values, such as `num_classes`, for any constructor with a parameter of that name.

        One that is costly may be a function, which is called only if a constructor asks. None means unknown.
        """

    def dataset(self, split: str) -> Any:
        """Called after `fit` or `load_state_dict`."""

    def fingerprint(self, split: str) -> str:
        """Changes when the split's samples do, and not when its file moves."""

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...


@dataclass(frozen=True)
class FormerModel:
    """An earlier release's default model, which a config that was written for it still gets."""

    name: str
    parameters: Collection[str]  # their names, under its default options


@dataclass(frozen=True)
class Declared:
    """The class attributes that a task may have. A config is checked with them before any data is read."""

    defaults: Mapping[str, Any] = field(default_factory=dict)  # config sections to use where the user's has none
    fact_names: Collection[str] | None = None  # the keys of `facts()`
    encoder_options: Collection[str] = ()  # the options that only the task's own encoder reads
    former_model: FormerModel | None = None

    @classmethod
    def by(cls, task_class: object) -> "Declared":
        return cls(**{name: getattr(task_class, name, default) for name, default in vars(cls()).items()})


@runtime_checkable
class FitsDefaults(Protocol):
    def fitted_defaults(self) -> dict[str, Any]:
        """Sections that replace `defaults`, for what only the fitted data can tell."""


@runtime_checkable
class Continues(Protocol):
    def fit_from(self, older: Any) -> None:
        """In place of `fit`, under `trainer.init_from`. `older` is of the same class, with the old run's state."""


@runtime_checkable
class RemembersRows(Protocol):
    def avoid_rows_of(self, older: Any, fingerprint: str) -> None:
        """Before fitting: keep what `older` trained on, a split with this fingerprint, out of held-out shares."""


@runtime_checkable
class HasFolds(Protocol):
    def hold_out_fold(self, fold: Any) -> None:
        """Before any data is read. What this `splits.folds.Fold` holds out becomes the split `held_out`."""


@runtime_checkable
class Collates(Protocol):
    def collate(self, samples: Sequence[Any]) -> Any:
        """Joins samples into a batch."""


@runtime_checkable
class BringsExtensions(Protocol):
    def extensions(self) -> dict[str, Any]:
        """By name. They run beside those of the config."""


@runtime_checkable
class Prepares(Protocol):
    def prepare(self, trainer: Any) -> None:
        """Before the first step, for data that depends on the model as it is then."""


@runtime_checkable
class HasHead(Protocol):
    @property
    def head(self) -> Head | None:
        """Once fitted. None where the model writes text, and so predicts no label."""


def head_of(task: object) -> Head | None:
    return task.head if isinstance(task, HasHead) else None


@runtime_checkable
class NamesPairs(Protocol):
    def label_pairs(self, output: Any, target: Any) -> list[Pair]:
        """A batch's true and predicted names: in place of a head, enough for the scores per class."""


@runtime_checkable
class ReadsFiles(Protocol):
    def read(self, path: Path) -> Any:
        """The dataset in another file, for `eval --data`."""


@runtime_checkable
class ReadsShards(Protocol):
    def shards(self, path: DataPath) -> list[Path]:
        """The files that a path stands for. Only such a task is given a list of paths to `read`, or for `records`."""


@runtime_checkable
class Predicts(Protocol):
    def predict(self, records: Sequence[Mapping[str, Any]], run_model: RunModel) -> list[dict[str, Any]]:
        """For each dict of inputs, a dict with `prediction` and maybe `probabilities`."""


@runtime_checkable
class PredictsFiles(Predicts, Protocol):
    def records(self, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
        """Streams the dicts that `predict` takes from a file, each after its line number."""


@runtime_checkable
class EncodesFiles(HasHead, Protocol):
    """Several times faster than `records` and `predict`, whose results it gives through the head."""

    def encoded_batches(self, path: DataPath, lines: set[int] | None) -> Iterator[tuple["Batch", Sequence[Any]]]:
        """Streams the rows of a file, or those on these lines, with a sample for each whose target is None."""


@runtime_checkable
class PredictsSplits(PredictsFiles, Protocol):
    def places(self, split: str) -> tuple[DataPath, set[int] | None]:
        """A split's file, and the line numbers of its records if it is only a part of that file."""


@runtime_checkable
class HasColumns(PredictsSplits, Protocol):
    """For `eval --importance`, which shuffles one input at a time among the records."""

    def inputs(self) -> list[Input]: ...

    def records(self, path: DataPath) -> Iterator[tuple[int, dict[str, Any]]]: ...

    def lines_in(self, path: DataPath) -> Sequence[int]:
        """Of the records that `read` makes samples of."""


@runtime_checkable
class HasGroups(Protocol):
    def groups(self, split: str) -> Sequence[Hashable] | None:
        """Each sample's group, where the split is made of whole groups. An interval then draws groups, not samples."""


@runtime_checkable
class PredictsSamples(Protocol):
    """In place of `Predicts`, for samples that trainkit did not encode. The model's output shows the kind of head."""

    def sample_of(self, record: Mapping[str, Any], sizes_vary: bool) -> Any:
        """A sample like those of the datasets, with the record's inputs and any target."""

    def records(self, path: Path) -> Iterator[tuple[int, dict[str, Any]]]: ...

    def indices(self, split: str) -> Iterable[int]:
        """Where each sample of the split is in the dataset that it comes from."""


@runtime_checkable
class DescribesInputs(Protocol):
    def inputs(self) -> list[Input]:
        """For `trainkit serve`: the fields of a record, once fitted. Without them its page takes plain JSON."""


@runtime_checkable
class SuggestsEpochs(Protocol):
    def suggested_epochs(self) -> int:
        """For the config that `trainkit init` writes. Once fitted."""


@runtime_checkable
class Guessable(SuggestsEpochs, Protocol):
    @classmethod
    def guess(cls, profile: "Profile") -> "Guess | None":
        """For `trainkit init`. None if the data is not for this task."""


@runtime_checkable
class Inspectable(Protocol):
    def survey(self, split: "Split") -> "Survey":
        """For `trainkit check`, which otherwise looks at the dataset's tensors."""


@runtime_checkable
class Exportable(Protocol):
    """For `export --format onnx`, which otherwise writes the state and takes its examples from the data."""

    def description(self) -> dict[str, Any]:
        """What another program needs to encode the inputs and to name the outputs."""

    def example(self, random: Random, length: int) -> Any:
        """A made-up sample, whose target is None."""


def groups_of(task: Task, split: str) -> Sequence[Hashable] | None:
    return task.groups(split) if isinstance(task, HasGroups) else None


@dataclass
class View:
    """How the report shows a sample."""

    place: str
    fields: dict[str, Any] = field(default_factory=dict)
    tokens: list[tuple[str, str, str]] = field(default_factory=list)  # each with its true and its predicted tag
    pixels: Any = None  # uint8, of (channels, height, width)


@runtime_checkable
class Viewable(Protocol):
    def views(self, split: str, mistakes: Mapping[int, Outcome]) -> dict[int, View]:
        """For the report. Both are keyed by a sample's index in the split's dataset."""
