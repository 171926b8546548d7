import random
from collections import Counter

import pytest

from trainkit.data.columns.coded import Coded
from trainkit.data.splits.folds import Fold


def folds_of(size, count, shares, **keys):
    coded = {name: Coded.of(values) for name, values in keys.items()}
    folds = [Fold(number + 1, count).parts(size, shares, 0, **coded) for number in range(count)]
    return [{name: rows.tolist() for name, rows in fold.items()} for fold in folds]


@pytest.mark.parametrize("seed", range(10))
def test_folds_are_even_in_each_class_and_keep_groups_whole(seed):
    generator = random.Random(seed)
    size, count = generator.randrange(60, 200), generator.randrange(2, 8)
    classes, groups = generator.choices("abc", [20, 5, 1], k=size), generator.choices(range(30), k=size)
    for keys in ({}, {"groups": groups}):
        folds = folds_of(size, count, {"dev": 0.2}, classes=classes, **keys)
        assert sorted(index for fold in folds for index in fold["held_out"]) == list(range(size))
        assert all(sorted(index for part in fold.values() for index in part) == list(range(size)) for fold in folds)
        counts = [Counter(classes[index] for index in fold["held_out"]) for fold in folds]
        if keys:
            assert all(sum(len({groups[i] for i in part}) for part in f.values()) == len(set(groups)) for f in folds)
            assert max(it.total() for it in counts) < 2 * size / count
        else:
            assert all(max(it[name] for it in counts) - min(it[name] for it in counts) <= 1 for name in "abc")


@pytest.mark.parametrize("times", [[0, 1] * 50 + [2, 3, 4], [0, 1, 2, 3] + [4] * 100, list(range(40))[::-1]])
def test_each_fold_follows_the_times_that_it_trains_on(times):
    folds = folds_of(len(times), 3, {}, times=times)
    assert all(max(times[i] for i in fold["train"]) < min(times[i] for i in fold["held_out"]) for fold in folds)
    assert sorted(folds[-1]["train"] + folds[-1]["held_out"]) == list(range(len(times)))
