"""What the `data` section of a config builds. `docs/extending.md` describes it for authors of new tasks."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from torch import Tensor

RunModel = Callable[[Sequence[Any]], Any]
"""Collates samples, whose target is None, and gives the model's output for them in eval mode."""


class Task(Protocol):
    """The constructor reads nothing, so that a checkpoint opens where its data files are gone.

    A task may also have:

    - `defaults`, a class attribute: config sections to use where the user's config has none.
    - `fitted_defaults()`: sections that replace those, for what only the fitted data can tell.
    - `fact_names`, a class attribute: the keys of `facts()`, so that a missing option shows before data is read.
    - `encoder` and `needs`, so that a model may bring its own preprocessing, as `encoder.py` describes; and
      `encoder_options`, a class attribute: the options that only the task's own encoder reads.
    - `collate(samples)`, which joins samples into a batch.
    - `read(path)`, which gives the dataset in another file, for `eval --data`.
    - `label_pairs(output, target)`: a batch's (true, predicted) names, for the scores per class in `eval`.
      None on one side is a span that was made up or missed.
    - `predict(records, run_model)`: for each dict of inputs, a dict with `prediction` and maybe `probabilities`.
    - `records(path)`: streams the dicts that `predict` takes from a file, each after its line number.
    - `places(split)`: a split's file, and the line numbers of its records if it is only a part of that file.

    `trainkit check` needs no more than `dataset`. What it knows about the files of a family of built-in tasks, such
    as lines, tokens and columns, is in a module of `workflows/check/data`, and holds for their subclasses too.
    """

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


def logits_of(output: Any) -> Tensor:
    logits: Tensor = output["logits"] if isinstance(output, Mapping) else output
    return logits
