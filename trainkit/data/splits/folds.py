"""Cuts the training samples into the folds of a cross-validation."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from pydantic import ConfigDict, Field, with_config

from trainkit.data.columns.coded import Coded, Indices
from trainkit.data.splits.holdout import hold_out_rows
from trainkit.errors import InputError
from trainkit.files.folds import HELD_OUT, MOST_FOLDS

Keys = Coded[Any] | None


@with_config(ConfigDict(extra="forbid"))
@dataclass(frozen=True)
class Fold:
    number: Annotated[int, Field(ge=1)]
    of: Annotated[int, Field(ge=2, le=MOST_FOLDS)]

    def __post_init__(self) -> None:
        if self.number > self.of:
            raise ValueError(f"there is no fold {self.number} of {self.of}")

    def shares(self, given: dict[str, float]) -> dict[str, float]:
        """In place of a run's own. Folds cover every sample, so none is set aside for a test."""
        return {name: share for name, share in given.items() if name == "dev"} | {HELD_OUT: 1 / self.of}

    def parts(
        self,
        num_samples: int,
        shares: dict[str, float],
        seed: int,
        *,
        classes: Keys = None,
        groups: Keys = None,
        times: Keys = None,
    ) -> dict[str, Indices]:
        """The sorted indices of `train` and of each of the shares. Dev is a share of what the fold leaves.

        Folds are stretches of `times`, else whole `groups`, and have about the same part of each class.
        """
        strata = np.zeros(num_samples, np.int32) if classes is None else classes.codes
        generator = np.random.RandomState(divmod(seed % 2**64, 2**32))  # whose draws no version of NumPy changes
        if times is not None:
            homes = _stretches(times, self.of)
        elif groups is not None:
            homes = _whole_groups(groups.codes, strata, self.of, generator)
        else:
            homes = _stratified(strata, self.of, generator)
        rest = np.flatnonzero(homes != self.number if times is None else homes < self.number)
        given = {"classes": classes, "groups": groups, "times": times}
        of_rest = {name: keys.take(rest) for name, keys in given.items() if keys is not None}
        inner = hold_out_rows(len(rest), {name: shares[name] for name in shares if name != HELD_OUT}, seed, **of_rest)
        return {name: rest[places] for name, places in inner.items()} | {HELD_OUT: np.flatnonzero(homes == self.number)}


def _stratified(classes: Indices, count: int, generator: np.random.RandomState) -> Indices:
    """Each sample's fold, from 1. They are dealt like cards, one class after another."""
    if len(classes) < count:
        raise _too_few(count, f"{count} samples", len(classes))
    homes = np.empty(len(classes), np.int32)
    homes[np.lexsort([generator.permutation(len(classes)), classes])] = np.arange(len(classes)) % count + 1
    return homes


def _whole_groups(groups: Indices, classes: Indices, count: int, generator: np.random.RandomState) -> Indices:
    """A group, the largest first, goes to the fold that has least of its classes."""
    sizes, totals = np.bincount(groups), np.bincount(classes)
    if len(sizes) < count:
        raise _too_few(count, f"{count} groups", len(sizes))
    members = np.split(classes[np.argsort(groups, kind="stable")], sizes.cumsum()[:-1])
    homes, shares, filled = np.empty(len(sizes), np.int32), np.zeros((len(totals), count)), np.zeros(count, np.int64)
    for group in np.lexsort([generator.permutation(len(sizes)), -sizes]):
        home = np.lexsort([filled, shares[members[group]].sum(0)])[0]
        np.add.at(shares[:, home], members[group], 1 / totals[members[group]])
        filled[home] += sizes[group]
        homes[group] = home + 1
    return homes[groups]


def _stretches(times: Coded[Any], count: int) -> Indices:
    """Stretch 0 is only trained on. All are as equal as can be, with the samples of one time together."""
    sizes = np.bincount(times.codes).tolist()
    if len(sizes) <= count:
        raise _too_few(count, f"{count + 1} different times", len(sizes))
    homes, home, before = np.empty(len(sizes), np.int32), -1, 0
    for place, code in enumerate(sorted(range(len(sizes)), key=times.values.__getitem__)):
        by_size = (2 * before + sizes[code]) * (count + 1) // (2 * len(times.codes))
        home = max(min(by_size, home + 1), count + 1 - (len(sizes) - place))  # so that none is left empty
        homes[code], before = home, before + sizes[code]
    return homes[times.codes]


def _too_few(num_folds: int, needed: str, found: int) -> InputError:
    return InputError(f"{num_folds} folds need {needed}, and it has {found}; ask for fewer folds", "data.train")
