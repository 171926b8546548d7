from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainkit import InputError
from trainkit.config.load import load_config, read_saved_config, stored_config
from trainkit.config.save import config_text, without_credentials


def load(text, *overrides):
    Path("c.yaml").write_text(text, encoding="utf-8")
    return load_config(Path("c.yaml"), overrides)


@pytest.mark.parametrize(
    ("text", "value"),
    [("1e-3", 0.001), ("5E+2", 500.0), ("1_000", 1000), ("true", True), ("~", None)]
    + [(text, text) for text in ("no", "off", "010", "1:30", "2024-01-31")],
)
def test_scalars_read_alike_in_a_file_an_override_and_after_saving(text, value):
    saved = config_text(load(f"a: {text}").plain())
    for root in (load(f"a: {text}"), load("", f"a={text}"), load(saved)):
        assert repr(root.plain()) == repr({"a": value})


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text("ab1e.-:${} \n#'\"~é"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("abc", min_size=1), inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(VALUES)
def test_a_saved_config_loads_to_the_same_values(value):
    assert load(config_text({"a": value})).plain() == {"a": value}
    assert read_saved_config(Path("c.yaml")) == {"a": value}


def test_a_byte_order_mark_and_crlf_change_nothing():
    assert load("\ufeffa: 1\r\nb:\r\n  c: x\r\n").plain() == {"a": 1, "b": {"c": "x"}}


def test_an_override_changes_one_use_of_an_alias_and_merge_keys_work():
    root = load("a: &x {n: 1, m: 2}\nb: *x\nc: {<<: *x, m: 3}", "b.n=5")
    assert root.plain() == {"a": {"n": 1, "m": 2}, "b": {"n": 5, "m": 2}, "c": {"n": 1, "m": 3}}


def test_overrides_set_append_and_remove():
    root = load("items: [{n: 1}]\na: {b: 1, c: 2}\nloss: mse", "items.0.n=2", "items+={n: 3}", "~a.b", "loss.name=x")
    assert root.plain() == {"items": [{"n": 2}, {"n": 3}], "a": {"c": 2}, "loss": {"type": "mse", "name": "x"}}


def test_later_bases_win_and_each_value_keeps_its_origin():
    Path("sub").mkdir()
    Path("sub/one.yaml").write_text("a: {x: 1, y: 1, z: 1}")
    Path("two.yaml").write_text("\na: {y: 2, z: 2}")
    root = load("base: [sub/one.yaml, two.yaml]\n\na: {z: 3}", "a.w=4")
    assert root.plain() == {"a": {"x": 1, "y": 2, "z": 3, "w": 4}}
    wheres = [root.nearest(f"a.{name}").origin.where for name in "xyzw"]
    assert wheres == ["sub/one.yaml:1", "two.yaml:2", "c.yaml:3", "argument a.w=4"]
    assert root.nearest("a.x").origin.folder == Path("sub").absolute()


def test_references_follow_overrides_and_the_environment(monkeypatch):
    monkeypatch.setenv("SIZE", "7")
    text = "a: 1\nb: ${a}\nc: n${a}\nd: ${env:SIZE}\ne: ${env:ABSENT,0.5}\nf: $${a}"
    assert load(text, "a=2").plain() == {"a": 2, "b": 2, "c": "n2", "d": 7, "e": 0.5, "f": "${a}"}


def test_a_stored_config_is_not_interpolated_and_has_no_place_to_write(monkeypatch):
    monkeypatch.setenv("SECRET", "x")
    root = stored_config({"a": "${env:SECRET}", "trainer": {"out": "elsewhere"}}, Path("best.pt"))
    assert root.plain() == {"a": "${env:SECRET}", "trainer": {}}


def test_credentials_are_not_saved():
    config = {"api_key": "k", "hf_token": "t", "url": "https://me:pw@example.org/x", "pad_token": "<pad>"}
    assert without_credentials(config) == {"url": "https://example.org/x", "pad_token": "<pad>"}


ALIASES = "a0: &a0 [1, 1, 1, 1]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 20))
REFERENCES = "a0: xxxxxxxx\n" + "".join(f"a{n}: " + f"${{a{n - 1}}}" * 9 + "\n" for n in range(1, 20))


@pytest.mark.parametrize(
    ("text", "overrides", "message"),
    [
        ("a: 1\nb: 2\na: 3", [], "lines 1 and 3"),
        ("a:\n\tb: 1", [], "c.yaml:2.*tab"),
        ("a:\n  b:\u00a01\n  c: 2", [], "c.yaml:2.*no-break space"),
        ("a: [1, 2\nb: 1", [], "c.yaml:1.*not closed"),
        ("a: !!python/name:os.getcwd", [], "tag"),
        ("- 1", [], "a config is a mapping"),
        ("a: [1]", ["a.3=1"], "list of 1 item"),
        ("a: 1", ["a"], "KEY=VALUE"),
        ("base: c.yaml", [], "cycle: c.yaml -> c.yaml"),
        ("base: gone.yaml", [], "no file"),
        ("a: ${b}\nb: ${a}", [], "cycle"),
        ("alpha: 1\nb: ${alpa}", [], "c.yaml:2 b.*did you mean alpha"),
        ("a: ${env:ABSENT}", [], "ABSENT is not set"),
        pytest.param("a: " + "[" * 5000, [], "levels deep", id="nesting"),
        pytest.param("a: " + "x" * 300_000, [], "too long", id="size"),
        pytest.param(ALIASES, [], "20,000 values", id="aliases"),
        pytest.param(REFERENCES, [], "more than", id="references"),
    ],
)
def test_mistakes_are_named(text, overrides, message):
    with pytest.raises(InputError, match=message):
        load(text, *overrides)
