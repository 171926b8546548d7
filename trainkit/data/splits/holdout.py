"""Carves dev and test out of the training samples."""

import random
from collections import Counter
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from trainkit.data.columns.coded import Coded, Indices, renumbered
from trainkit.errors import InputError, counted

Share = Annotated[float, Field(gt=0, lt=1, title="a share between 0 and 1")]

_DRAWS_AT_ONCE = 2**16


def hold_out(
    num_samples: int,
    shares: dict[str, float],
    seed: int,
    *,
    classes: Sequence[Hashable] | None = None,
    groups: Sequence[Hashable] | None = None,
    times: Sequence[Any] | None = None,
) -> dict[str, list[int]]:
    """`hold_out_rows` for lists. Pass plain values, not tensors."""
    by = {"classes": classes, "groups": groups, "times": times}
    coded = {name: Coded.of(keys) for name, keys in by.items() if keys is not None}
    return {name: rows.tolist() for name, rows in hold_out_rows(num_samples, shares, seed, **coded).items()}


def hold_out_rows(
    num_samples: int,
    shares: dict[str, float],
    seed: int,
    *,
    classes: Coded[Any] | None = None,
    groups: Coded[Any] | None = None,
    times: Coded[Any] | None = None,
) -> dict[str, Indices]:
    """The sorted indices of `train`, and of `dev` and `test` where `shares` has them.

    A share is of all the samples. It takes the latest `times`, else whole `groups`, else the same part of
    each class. Except by time, every class keeps a sample in train.
    """
    strata = np.zeros(num_samples, np.int32) if classes is None else classes.codes
    rest, splits = np.arange(num_samples, dtype=np.int32), dict[str, Indices]()
    for name in in_order(shares):
        size = max(1, round(shares[name] * num_samples))
        generator = random.Random(f"{name} {seed}")
        if times is not None:
            taken, rule = _latest(rest, size, times), "samples of the same time stay together"
        elif groups is not None:
            taken = _whole_groups(rest, size, groups.codes, strata, generator)
            rule = "groups stay whole, and train keeps a sample of every class"
        else:
            taken = _stratified(_shuffled(rest, generator), size, strata)
            rule = "train keeps a sample of every class"
        if not len(taken):
            raise InputError(
                f"cannot hold out {shares[name]:g} of {counted(num_samples, 'sample')}: {rule}."
                f" Give {name} data of its own, or leave it out",
                f"data.{name}",
            )
        splits[name] = np.sort(taken)
        rest = rest[~mask_of(taken, num_samples)[rest]]
    return {"train": rest} | {name: splits[name] for name in shares}


def hold_out_unseen(
    is_trained: NDArray[np.bool_],
    held_before: dict[str, list[int]],
    shares: dict[str, float],
    seed: int,
    *,
    classes: Coded[Any] | None = None,
    groups: Coded[Any] | None = None,
    times: Coded[Any] | None = None,
) -> dict[str, list[int]]:
    """Each share's indices, without a sample that an earlier run trained on. A share may come out empty.

    What was held out stays so, and is joined by the share of the new samples. By time, the latest are taken anew.
    """
    num_samples = len(is_trained)
    if times is not None:
        latest = hold_out_rows(num_samples, shares, seed, times=times)
        return {name: latest[name][~is_trained[latest[name]]].tolist() for name in shares}
    units = np.arange(num_samples) if groups is None else groups.codes
    homes = np.full(num_samples, -1, np.int16)  # for each unit, the place of its share
    for place, name in enumerate(shares):
        # A file that is mostly the old held-out samples is meant to be trained on.
        if len(held := held_before.get(name, [])) <= max(2 * shares[name], 0.5) * num_samples:
            homes[units[held]] = place
    parts = {name: np.flatnonzero(homes[units] == place).tolist() for place, name in enumerate(shares)}
    free = np.flatnonzero(((homes < 0) & ~mask_of(units[is_trained], num_samples))[units])
    # A share that starts from nothing takes more of the new samples, but the shares leave half of them to train.
    wanted = {
        name: share
        if parts[name]
        else max(share, min(share * num_samples / len(free), 0.5 * share / sum(shares.values())))
        for name, share in shares.items()
        if len(free) and not (parts[name] and share * len(free) < 0.5)
    }
    of_free = [None if keys is None else keys.take(free) for keys in (classes, groups)]
    with suppress(InputError):  # too few are new
        added = hold_out_rows(len(free), wanted, seed, classes=of_free[0], groups=of_free[1])
        parts |= {name: sorted([*parts[name], *free[added[name]].tolist()]) for name in wanted}
    return parts


def mask_of(indices: Any, size: int) -> NDArray[np.bool_]:
    mask = np.zeros(size, bool)
    mask[indices] = True
    return mask


def in_order(shares: dict[str, float]) -> list[str]:
    """Test is taken first, so that it does not depend on dev."""
    if sum(shares.values()) >= 1:
        raise InputError("together with the test share it leaves nothing to train on; lower one", "data.dev")
    return sorted(shares, key=lambda name: name != "test")


def _shuffled(items: Indices, generator: random.Random) -> Indices:
    """Python promises the same sequence across versions for `random()` alone, not for `shuffle`."""
    items = items.copy()
    view = items.data
    for start in range(len(items) - 1, 0, -_DRAWS_AT_ONCE):
        lasts = np.arange(start, max(start - _DRAWS_AT_ONCE, 0), -1)
        others = (np.fromiter(iter(generator.random, None), float, len(lasts)) * (lasts + 1)).astype(np.int64)
        for last, other in zip(lasts.tolist(), others.tolist(), strict=True):
            view[last], view[other] = view[other], view[last]
    return items


def _by(keys: Indices, rows: Indices) -> tuple[Indices, Indices]:
    """The rows with those of one key together, the keys in order of appearance, and where each starts or ends."""
    places = renumbered(keys[rows])[1]
    return rows[np.argsort(places, kind="stable")], np.concatenate([[0], np.bincount(places).cumsum()])


def _stratified(rows: Indices, size: int, classes: Indices) -> Indices:
    """Each class gives its part rounded down; the rest comes from those that rounding spared the most."""
    rows, bounds = _by(classes, rows)
    strata = sorted(np.split(rows, bounds[1:-1]) if len(rows) else [], key=lambda one: -(size * len(one) % len(rows)))
    quotas = [min(size * len(members) // len(rows), len(members) - 1) for members in strata]
    taken = [members[:quota] for members, quota in zip(strata, quotas, strict=True)]
    spare = [members[quota:-1] for members, quota in zip(strata, quotas, strict=True)]
    lacking = size - sum(quotas)
    while lacking > 0 and (spare := [members for members in spare if len(members)][:lacking]):
        taken += [members[-1:] for members in spare]
        spare, lacking = [members[:-1] for members in spare], lacking - len(spare)
    return np.concatenate([rows[:0], *taken])


def _whole_groups(rows: Indices, size: int, groups: Indices, classes: Indices, generator: random.Random) -> Indices:
    """In a random order, every group that brings the count nearer to `size`; if none does, the smallest."""
    rows, bounds = _by(groups, rows)
    sizes, order = np.diff(bounds), _shuffled(np.arange(len(bounds) - 1), generator)
    in_train, is_taken = np.bincount(classes[rows]).tolist(), np.zeros(len(sizes), bool)

    def take(group: int) -> bool:
        counts = Counter(classes[rows[bounds[group] : bounds[group + 1]]].tolist())
        if any(count == in_train[label] for label, count in counts.items()):
            return False
        for label, count in counts.items():
            in_train[label] -= count
        is_taken[group] = True
        return True

    for group, length in zip(order.data, sizes[order].data, strict=True):
        if length < 2 * size and take(group):
            size -= length
    if not is_taken.any():
        any(map(take, order[np.argsort(sizes[order], kind="stable")]))
    return rows.compress(np.repeat(is_taken, sizes))


def _latest(rows: Indices, size: int, times: Coded[Any]) -> Indices:
    """Cuts between two different times, as near to `size` as they allow."""
    sizes = np.bincount(times.codes[rows], minlength=len(times.values))
    moments = sorted(np.flatnonzero(sizes).tolist(), key=times.values.__getitem__, reverse=True)[:-1]
    lengths = sizes[moments]
    is_taken = lengths < 2 * (size - lengths.cumsum() + lengths)
    is_taken[:1] = True
    taken = np.array(moments, int)[np.logical_and.accumulate(is_taken)]
    return rows.compress(np.isin(times.codes[rows], taken))
