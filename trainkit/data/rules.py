"""The version of the rules by which data is read, split and encoded.

A fingerprint hashes a file's bytes, so it cannot tell that the same bytes would now give other samples. A task
therefore shares one `Rules` with its readers, splits and columns, saves it in its state, and loads it before it reads.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from trainkit.errors import InputError

LATEST = 2


@dataclass(frozen=True)
class _Since:
    """A rule, which is true from this version on."""

    version: int

    def __get__(self, rules: "Rules", owner: type) -> bool:
        return rules.version >= self.version


@dataclass
class Rules:
    """A change needs a rule if it gives other samples for a file that was accepted, or refuses one. A note needs none.

    Nor does a change in what `fit` learns, since an old run has that in its state.
    Code asks for a rule by its name, never for the number. Once a version is released, its rules stay as they are.
    """

    version: int = LATEST

    exact_numbers = _Since(2)  # float64 until they are centered, inputs and targets
    exact_times = _Since(2)  # a split by time reads its column as a table's dates and numbers are read
    dates_in_any_spelling = _Since(2)  # and in the order that their own file shows
    one_spelling_of_labels = _Since(2)  # 1.0 is the label 1, and TRUE the label true
    lines_may_lack_labels = _Since(2)  # the first word of such a line is no label
    merged_cells_are_filled = _Since(2)
    huge_datasets_are_not_listed = _Since(2)  # their shares are computed, and their classes come from a sample
    tags_in_tables = _Since(2)  # a header such as `sentence_id word tag` makes a table of what passed for a column file

    def state_dict(self) -> dict[str, int]:
        """Its key stands beside the task's own."""
        return {"rules": self.version}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        version = state.get("rules", 1)
        if version not in range(1, LATEST + 1):
            problem = f"the run reads its data by version {version} of the rules, and this trainkit has 1 to {LATEST}"
            raise InputError(problem=problem, fix="upgrade trainkit")
        self.version = version
