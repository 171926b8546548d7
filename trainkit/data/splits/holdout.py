"""Carves dev and test out of the training samples."""

import random
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from typing import Annotated, Any, TypeVar

from pydantic import Field

from trainkit.errors import InputError, counted

T = TypeVar("T")
Share = Annotated[float, Field(gt=0, lt=1, title="a share between 0 and 1")]


def hold_out(
    num_samples: int,
    shares: dict[str, float],
    seed: int,
    *,
    classes: Sequence[Hashable] | None = None,
    groups: Sequence[Hashable] | None = None,
    times: Sequence[Any] | None = None,
) -> dict[str, list[int]]:
    """The sorted indices of `train`, and of `dev` and `test` where `shares` has them.

    A share is of all the samples. It takes the latest `times`, else whole `groups`, else the same part of
    each class. Except by time, every class keeps a sample in train. Pass plain values, not tensors.
    """
    classes = [None] * num_samples if classes is None else classes
    rest, splits = list(range(num_samples)), {}
    for name in in_order(shares):
        size = max(1, round(shares[name] * num_samples))
        generator = random.Random(f"{name} {seed}")
        if times is not None:
            taken, rule = _latest(rest, size, times), "samples of the same time stay together"
        elif groups is not None:
            taken = _whole_groups(_shuffled(_by(groups, rest), generator), size, classes)
            rule = "groups stay whole, and train keeps a sample of every class"
        else:
            taken = _stratified(_by(classes, _shuffled(rest, generator)), size)
            rule = "train keeps a sample of every class"
        if not taken:
            raise InputError(
                f"cannot hold out {shares[name]:g} of {counted(num_samples, 'sample')}: {rule}."
                f" Give {name} data of its own, or leave it out",
                f"data.{name}",
            )
        splits[name] = [index for index in rest if index in taken]
        rest = [index for index in rest if index not in taken]
    return {"train": rest} | {name: splits[name] for name in shares}


def hold_out_unseen(
    is_trained: Sequence[bool],
    held_before: dict[str, list[int]],
    shares: dict[str, float],
    seed: int,
    *,
    classes: Sequence[Hashable] | None = None,
    groups: Sequence[Hashable] | None = None,
    times: Sequence[Any] | None = None,
) -> dict[str, list[int]]:
    """Each share's indices, without a sample that an earlier run trained on. A share may come out empty.

    What was held out stays so, and is joined by the share of the new samples. By time, the latest are taken anew.
    """
    num_samples = len(is_trained)
    if times is not None:
        latest = hold_out(num_samples, shares, seed, times=times)
        return {name: [index for index in latest[name] if not is_trained[index]] for name in shares}
    units: Sequence[Hashable] = range(num_samples) if groups is None else groups
    # A file that is mostly the old held-out samples is meant to be trained on.
    most = {name: max(2 * share, 0.5) * num_samples for name, share in shares.items()}
    homes = {units[index]: name for name, held in held_before.items() if len(held) <= most[name] for index in held}
    parts = {name: [index for index, unit in enumerate(units) if homes.get(unit) == name] for name in shares}
    taken = homes.keys() | {unit for unit, trained in zip(units, is_trained, strict=True) if trained}
    free = [index for index, unit in enumerate(units) if unit not in taken]
    # A share that starts from nothing takes more of the new samples, but the shares leave half of them to train.
    wanted = {
        name: share
        if parts[name]
        else max(share, min(share * num_samples / len(free), 0.5 * share / sum(shares.values())))
        for name, share in shares.items()
        if free and not (parts[name] and share * len(free) < 0.5)
    }
    of_free = [None if keys is None else [keys[index] for index in free] for keys in (classes, groups)]
    with suppress(InputError):  # too few are new
        added = hold_out(len(free), wanted, seed, classes=of_free[0], groups=of_free[1])
        parts |= {name: sorted([*parts[name], *(free[place] for place in added[name])]) for name in wanted}
    return parts


def in_order(shares: dict[str, float]) -> list[str]:
    """Test is taken first, so that it does not depend on dev."""
    if sum(shares.values()) >= 1:
        raise InputError("together with the test share it leaves nothing to train on; lower one", "data.dev")
    return sorted(shares, key=lambda name: name != "test")


def _shuffled(items: list[T], generator: random.Random) -> list[T]:
    """Python promises the same sequence across versions for `random()` alone, not for `shuffle`."""
    items = list(items)
    for last in range(len(items) - 1, 0, -1):
        other = int(generator.random() * (last + 1))
        items[last], items[other] = items[other], items[last]
    return items


def _by(keys: Sequence[Hashable], indices: Iterable[int]) -> list[list[int]]:
    members = defaultdict(list)
    for index in indices:
        members[keys[index]].append(index)
    return list(members.values())


def _stratified(strata: list[list[int]], size: int) -> set[int]:
    """Each class gives its part rounded down; the rest comes from those that rounding spared the most."""
    total = sum(map(len, strata))
    strata = sorted(strata, key=lambda members: -(size * len(members) % total))
    quotas = [min(size * len(members) // total, len(members) - 1) for members in strata]
    taken = {index for members, quota in zip(strata, quotas, strict=True) for index in members[:quota]}
    spare = [members[quota:-1] for members, quota in zip(strata, quotas, strict=True)]
    while len(taken) < size and (spare := [members for members in spare if members]):
        taken.update(members.pop() for members in spare[: size - len(taken)])
    return taken


def _whole_groups(groups: list[list[int]], size: int, classes: Sequence[Hashable]) -> set[int]:
    """Every group that brings the count nearer to `size`; if none does, the smallest."""
    in_train = Counter(classes[index] for members in groups for index in members)
    taken: set[int] = set()

    def take(members: list[int]) -> bool:
        counts = Counter(classes[index] for index in members)
        if any(count == in_train[label] for label, count in counts.items()):
            return False
        in_train.subtract(counts)
        taken.update(members)
        return True

    for members in groups:
        if len(members) < 2 * (size - len(taken)):
            take(members)
    if not taken:
        any(map(take, sorted(groups, key=len)))
    return taken


def _latest(indices: list[int], size: int, times: Sequence[Any]) -> set[int]:
    """Cuts between two different times, as near to `size` as they allow."""
    moments = sorted(_by(times, indices), key=lambda members: times[members[0]], reverse=True)
    taken: set[int] = set()
    for members in moments[:-1]:
        if taken and len(members) >= 2 * (size - len(taken)):
            break
        taken.update(members)
    return taken
