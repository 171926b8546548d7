"""The record of the rows that a run trained on."""

from trainkit.data.splits.seen import Seen, row_keys


def rows(cells):
    return [({"x": cells}, ["a"] * len(cells))]


def test_the_keys_that_checkpoints_hold_never_change():
    keys, with_labels = row_keys(rows(["3", "Red ", "NA"]), ["x"])
    assert keys.tolist() == [15593718784010270791, 4360251423502410074, 5323092005331881792]
    assert with_labels.tolist() == [4456160399525544102, 9673699243089093127, 112299423975362672]
    assert row_keys(rows([3.0, "red", ""]), ["x"])[0].tolist() == keys.tolist()
    assert row_keys(rows(["3.0", "4"]), ["x"])[0][0] == keys[0]


def test_no_trained_row_is_missed_and_few_others_are_taken_for_one():
    seen = Seen(["x"], [], {}, {})
    seen.add_trained(row_keys(rows(range(10_000)), ["x"])[0])
    is_trained, _ = seen.sort(rows(range(20_000)))
    assert is_trained[:10_000].all() and is_trained[10_000:].mean() < 0.006
