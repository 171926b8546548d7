"""The survey of a dataset about which nothing is known but its samples."""

import itertools
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trainkit.data.survey.leaks import gives_away
from trainkit.data.survey.samples import arrays_in, as_array, described, identity, parts_of_sample
from trainkit.data.survey.survey import NUM_SHOWN, Item, Split, Survey, length_figures
from trainkit.engine.batches.batch import Batch, TargetKey
from trainkit.engine.batches.datasets import is_indexable, length_of, set_epoch, state_kept
from trainkit.engine.devices.randomness import isolated
from trainkit.errors import listed

_MOST_SAMPLES, _MOST_OF_A_STREAM, _FEWEST_SAMPLES, _SECONDS = 20_000, 2000, 50, 2.0
_MOST_FEATURES = 256
_LOSSES_OF_NUMBERS = {"mse", "l1", "huber", "smooth_l1", "poisson_nll"}
_LOSSES_OF_FLOAT_CLASSES = {"bce", "bce_with_logits", "soft_margin"}


class _Seen(NamedTuple):
    """What is kept of a sample, which may itself be large."""

    place: int
    item: Item
    length: int | None
    features: NDArray[Any] | None
    number: Any  # the target, if it is one number
    has_gap: bool


def survey_dataset(split: Split, key: TargetKey, losses: Sequence[str]) -> Survey:
    dataset, report = split.dataset, split.report
    class_kinds = "" if _LOSSES_OF_NUMBERS & {*losses} else "iubf" if _LOSSES_OF_FLOAT_CLASSES & {*losses} else "iub"
    set_epoch(dataset, 0, 0)
    is_fixed = _first_inputs(dataset, key, 1) == _first_inputs(dataset, key, 2)
    if not is_fixed:
        report.skip(f"duplicates and overlap in {split.name}", "its samples change at each reading")
    survey, seen = Survey(length_of(dataset), [], False, []), list[_Seen]()
    extremes: dict[str, float] = {}
    deadline, most = time.monotonic() + _SECONDS, _MOST_SAMPLES if is_indexable(dataset) else _MOST_OF_A_STREAM
    with isolated("survey", split.name), state_kept(dataset):
        for place, sample in _samples(split, most):
            where, parts = f"{split.name}[{place}]", parts_of_sample(sample, key)
            seen.append(_look_at(parts, place, where, is_fixed, class_kinds))
            for oddity, size in _oddities(parts).items():
                if size > extremes.get(oddity, 0):
                    extremes[oddity], survey.suspects[oddity] = size, (where, sample)
            if len(seen) <= NUM_SHOWN:
                target = None if parts.target is None else described(parts.target)
                survey.shown.append({"where": where, "inputs": described(parts.inputs), "target": target})
            if len(seen) >= most or (len(seen) >= _FEWEST_SAMPLES and time.monotonic() > deadline):
                break
        else:
            survey.size = survey.size or len(seen)
    seen.sort(key=lambda one: one.place)
    survey.items, survey.is_whole = [one.item for one in seen], len(seen) == survey.size
    if len(set(lengths := [one.length for one in seen if one.length is not None])) > 1:
        survey.figures["lengths"] = length_figures(lengths)
    if gaps := [one.item.where for one in seen if one.has_gap]:
        survey.missing["inputs"] = gaps
    if split.name == "train":
        _check_features(split, seen)
        report.skip("unknown tokens, truncation and tags", "your dataset encodes its samples itself")
        if not survey.labels:
            report.skip("label balance and labels that train lacks", "a sample's target is not one class number")
    return survey


def _samples(split: Split, most: int) -> Iterator[tuple[int, Any]]:
    """After the first few in random order, so that running out of time leaves a fair sample."""
    dataset = split.dataset
    if not is_indexable(dataset):
        with split.report.stopping("bad_sample", f"reading {split.name}"):
            yield from enumerate(dataset)
        return
    first, rest = range(len(dataset))[:NUM_SHOWN], range(NUM_SHOWN, len(dataset))
    place = 0
    try:
        for place in [*first, *random.Random(0).sample(rest, min(len(rest), most))]:
            yield place, dataset[place]
    except Exception:
        with split.report.stopping("bad_sample", f"reading {split.name}[{place}]"):
            raise


def _first_inputs(dataset: Any, key: TargetKey, seed: int) -> list[bytes | None]:
    """A failure is left for the survey, which says where it is."""
    with suppress(Exception), isolated(seed), state_kept(dataset):
        samples = map(dataset.__getitem__, range(len(dataset))) if is_indexable(dataset) else iter(dataset)
        return [identity(parts_of_sample(sample, key).inputs) for sample in itertools.islice(samples, 8)]
    return []


def _look_at(sample: Batch, place: int, where: str, is_fixed: bool, class_kinds: str) -> _Seen:
    arrays, target = list(arrays_in(sample.inputs)), as_array(sample.target)
    number = target.item() if target is not None and target.size == 1 else None
    is_class = number is not None and target is not None and target.dtype.kind in class_kinds and number % 1 == 0
    labels = [str(int(number))] if number is not None and is_class and number != -100 else []
    item = Item(where, identity(sample.inputs) if is_fixed else None, identity(sample.target), labels)
    is_row = len(arrays) == 1 and arrays[0].ndim == 1 and arrays[0].size <= _MOST_FEATURES
    features = arrays[0].copy() if is_row and arrays[0].dtype.kind == "f" else None
    length = len(arrays[0]) if arrays and arrays[0].ndim else None
    return _Seen(place, item, length, features, number, not all(np.isfinite(array).all() for array in arrays))


def _oddities(sample: Batch) -> dict[str, float]:
    """What often breaks a model late in an epoch, each with a size: the largest is tried."""
    found: dict[str, float] = {}
    for name, value in (("inputs", sample.inputs), ("target", sample.target)):
        for array in (array for array in arrays_in(value) if array.size):
            if array.dtype.kind == "f":
                sizes = {f"NaN or infinity in its {name}": float(not np.isfinite(array).all())}
            else:
                sizes = {
                    f"the largest number in its {name}": array.max(),
                    f"a negative number in its {name}": -int(array.min()),
                }
            found |= {oddity: max(float(size), found.get(oddity, 0)) for oddity, size in sizes.items()}
    return found


def _check_features(split: Split, seen: Sequence[_Seen]) -> None:
    rows = [one.features for one in seen if one.features is not None and one.number is not None]
    if len(rows) < len(seen) or len({row.shape for row in rows}) != 1:
        reason = f"samples are not a row of up to {_MOST_FEATURES} floats with one number as the target"
        split.report.skip("a feature that gives the label away", reason)
        return
    has_classes = any(one.item.labels for one in seen)
    targets = np.array([str(one.number) if has_classes else float(one.number) for one in seen])
    if leaks := [place for place, column in enumerate(np.stack(rows).T) if gives_away(column, targets)]:
        split.report.warn(
            "label_leak",
            f"feature {listed(leaks)} (from 0) gives the label away: it alone predicts most samples of train",
            "If it is an id, or is not known before the label is, take it out of the inputs.",
        )
