from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainkit.data.splits.holdout import Share, hold_out
from trainkit.errors import InputError
from trainkit.signature import Option


def test_shares_are_of_all_samples_and_cover_them_once():
    splits = hold_out(100, {"dev": 0.1, "test": 0.2}, 0)
    assert {name: len(part) for name, part in splits.items()} == {"train": 70, "dev": 10, "test": 20}
    assert sorted(index for part in splits.values() for index in part) == list(range(100))
    assert all(part == sorted(part) for part in splits.values())


def test_the_split_is_pinned():
    """A checkpoint finds its held-out samples again by the seed alone."""
    assert hold_out(20, {"dev": 0.2}, 0)["dev"] == [2, 9, 12, 16]
    assert hold_out(20, {"dev": 0.2}, 1)["dev"] != [2, 9, 12, 16]


@pytest.mark.parametrize("by", ["classes", "groups", "times"])
def test_test_does_not_depend_on_dev(by):
    keys = {by: [index % 25 for index in range(200)]}
    alone = hold_out(200, {"test": 0.2}, 3, **keys)["test"]
    assert hold_out(200, {"dev": 0.3, "test": 0.2}, 3, **keys)["test"] == alone


def test_each_class_gives_the_same_part():
    classes = ["a"] * 700 + ["b"] * 200 + ["c"] * 99 + ["lone"]
    dev = hold_out(1000, {"dev": 0.1}, 0, classes=classes)["dev"]
    assert Counter(classes[index] for index in dev) == {"a": 70, "b": 20, "c": 10}


@settings(derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(0, 6), min_size=8, max_size=60), st.floats(0.01, 0.99))
def test_train_keeps_every_class_and_the_size_is_met_where_it_can_be(classes, share):
    splits = hold_out(len(classes), {"dev": share}, 0, classes=classes)
    assert {classes[index] for index in splits["train"]} == set(classes)
    assert len(splits["dev"]) == min(max(1, round(share * len(classes))), len(classes) - len(set(classes)))


@pytest.mark.parametrize("seed", range(5))
def test_groups_stay_whole_and_leave_every_class_in_train(seed):
    groups = [index // 5 for index in range(100)]
    classes = ["rare" if group == 7 else "common" for group in groups]
    splits = hold_out(100, {"dev": 0.4, "test": 0.4}, seed, groups=groups, classes=classes)
    seen = {name: {groups[index] for index in part} for name, part in splits.items()}
    assert [len(part) for part in seen.values()] == [4, 8, 8]
    assert 7 in seen["train"]


def test_the_smallest_group_is_taken_when_all_are_too_large():
    assert hold_out(100, {"dev": 0.01}, 0, groups=[0] * 50 + [1] * 20 + [2] * 30)["dev"] == [*range(50, 70)]


def test_test_is_the_latest_and_equal_times_stay_together():
    times = [9, 1, 7, 7, 2, 3, 9, 4, 5, 7]
    splits = hold_out(10, {"dev": 0.2, "test": 0.2}, 0, times=times)
    assert (splits["dev"], splits["test"]) == ([2, 3, 9], [0, 6])


@pytest.mark.parametrize(
    ("num_samples", "shares", "keys", "key"),
    [
        (0, {"dev": 0.5}, {}, "data.dev"),
        (1, {"test": 0.5}, {}, "data.test"),
        (2, {"dev": 0.1, "test": 0.1}, {}, "data.dev"),
        (9, {"dev": 0.5, "test": 0.5}, {}, "data.dev"),
        (3, {"dev": 0.5}, {"classes": "abc"}, "data.dev"),
        (3, {"dev": 0.5}, {"groups": "aaa"}, "data.dev"),
        (3, {"test": 0.5}, {"times": [1, 1, 1]}, "data.test"),
    ],
)
def test_no_split_is_empty(num_samples, shares, keys, key):
    with pytest.raises(InputError) as caught:
        hold_out(num_samples, shares, 0, **keys)
    assert caught.value.key == key


@pytest.mark.parametrize("value", [0, 1, 1.5, True, float("nan")])
def test_a_share_lies_strictly_between_0_and_1(value):
    with pytest.raises(ValueError, match=r"than|between|finite"):
        Option("dev", Share).validate(value)
