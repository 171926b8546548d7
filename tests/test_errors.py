import pickle

from trainkit.errors import InputError, Place


def test_an_error_is_worded_from_its_parts_and_keeps_them_in_another_process():
    place = Place("rows.csv:4", row=2, column="age")
    error = InputError(key="data.train", place=place, problem="'x; y' is no number", fix="correct it")
    for copy in (error, pickle.loads(pickle.dumps(error))):
        assert str(copy) == "data.train: rows.csv:4: 'x; y' is no number; correct it"
        assert (copy.place.row, copy.place.column) == (2, "age")
        assert (copy.problem, copy.fix) == ("'x; y' is no number", "correct it")
    assert error.with_key("data.dev").place == place


def test_a_message_alone_gives_a_problem_and_a_fix_but_no_place():
    error = InputError("no such file: a.csv; did you mean b.csv?\nanother problem; its fix", "data.train")
    assert (error.place, error.problem, error.fix) == (None, "no such file: a.csv", "did you mean b.csv?")
    assert InputError("it is empty").fix is None
