"""Which tokens of a dialogue are learnt."""

import json
from pathlib import Path

import pytest
import transformers
import yaml

from tests.pretrained import tiny
from trainkit.data.pretrained.chat import Dialogue, PretrainedChatEncoder
from trainkit.hub.chat_template import ChatTemplate
from trainkit.hub.repository import Repository
from trainkit.tasks.chat.rows import by_key, dialogue_in


def turns(*texts, system=None):
    said = [{"role": ("user", "assistant")[place % 2], "content": text} for place, text in enumerate(texts)]
    return [{"role": "system", "content": system}] * bool(system) + said


def encoder_of(kind="chat", template=None, max_length=90):
    if template:
        Path("template.jinja").write_text(template)
    options = {"max_length": max_length, "temperature": 0, "most_new": 5}
    source = Path("template.jinja") if template else "auto"
    return PretrainedChatEncoder(Repository(tiny.write(kind)["name"], None), False, source, **options)


def marked(encoder, messages):
    encoded = encoder.encode(Dialogue(messages))
    return [encoder.marked(passage) for passage in encoded.passages], encoded.losses


def test_every_answer_and_its_end_are_learnt_in_the_tokens_that_transformers_gives():
    encoder, messages = encoder_of(), turns("Hi", "Yes?", "Bye", "So long", "Wait", system="Be kind")
    text = "<s>Be kind<|end|>\n<u>Hi<|end|>\n<a>⟦Yes?<|end|>⟧\n<u>Bye<|end|>\n<a>⟦So long<|end|>⟧"
    assert marked(encoder, messages) == ([text], set())
    theirs = transformers.AutoTokenizer.from_pretrained("chat").apply_chat_template(messages[:-1])["input_ids"]
    assert encoder.encode(Dialogue(messages)).passages[0].tokens.tolist() == theirs[:-1]


def test_a_base_model_learns_to_end_with_the_token_that_also_pads(capsys):
    encoder = encoder_of("gpt2")
    (passage,) = encoder.encode(Dialogue(turns("Hi", "Yes?"))).passages
    assert encoder.marked(passage) == "### User\nHi\n\n### Assistant\n⟦Yes?<|endoftext|>⟧"
    assert passage.labels()[-1] == encoder.state["padding"] == encoder.stops[0]
    assert "gets a plain one" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("turn", "opening", "expected"),
    [
        # Together, the space and the t would be one token, which no prompt can end in.
        ("{{ m.role[0] }}: {{ m.content }}<|end|>", "a: ", ["u: a<|end|>a: ⟦to<|end|>⟧", None]),
        (
            "{{ m.role[0] }}:{{ m.content if loop.last or m.role == 'user' }}<|end|>",
            "a:",
            ["u:a<|end|>a:⟦to<|end|>⟧", "u:a<|end|>a:<|end|>u:b<|end|>a:⟦c<|end|>⟧"],
        ),
        ("{{ m.role[0] }}:{{ m.content }}", "a:", ["u:aa:⟦to<|endoftext|>⟧", "u:aa:tou:ba:⟦c<|endoftext|>⟧"]),
        (
            "{{ bos_token if loop.first }}{% generation %}{{ m.content }}{% endgeneration %}<|end|>",
            "",
            ["<|endoftext|>a<|end|>⟦to<|end|>⟧b<|end|>⟦c<|end|>⟧"],
        ),
    ],
)
def test_an_answer_follows_the_tokens_that_predict_would_give(turn, opening, expected):
    template = f"{{% for m in messages %}}{turn}{{% endfor %}}{{{{ {opening!r} if add_generation_prompt }}}}"
    encoder, messages = encoder_of(template=template), turns("a", "to", "b", "c")
    texts = marked(encoder, messages)[0]
    assert [wanted and text for text, wanted in zip(texts, expected, strict=True)] == expected
    first = encoder.encode(Dialogue(messages)).passages[0]
    assert first.tokens[: first.answers[0].start].tolist() == encoder.asking(Dialogue(messages[:1]))


def test_an_answer_is_learnt_as_the_template_writes_it_where_the_systems_turn_moves():
    template = (
        "{% for m in messages if m.role != 'system' %}{% if m.role == 'user' %}"
        "[{{ messages[0].content if loop.last }}{{ m.content }}]"
        "{% elif m.tool_calls %}CALL {{ m.tool_calls[0] }}<|end|>{% else %} {{ m.content | trim }}<|end|>{% endif %}"
        "{% endfor %}"
    )
    encoder, messages = encoder_of(template=template), turns("a", "b\n", "c", "", system="S")
    messages[-1]["tool_calls"] = ["f"]
    assert marked(encoder, messages)[0] == ["[Sa]⟦ b<|end|>⟧", "[a] b<|end|>[Sc]⟦CALL f<|end|>⟧"]


def test_thoughts_are_learnt_without_the_opening_that_the_prompt_has():
    template = (
        "{% for m in messages %}{{ m.role[0] }}:{{ m.content.split('</think>')[-1] }}<|end|>{% endfor %}"
        "{{ 'a:<think>\\n' if add_generation_prompt }}"
    )
    texts = marked(encoder_of(template=template), turns("a", "<think>\nHm</think>b"))[0]
    assert texts == ["u:a<|end|>a:<think>\n⟦Hm</think>b<|end|>⟧"]


@pytest.mark.parametrize(("end", "is_noted"), [("<|eot_id|>", True), (" <|end|>\nNext:", False)])
def test_the_end_of_a_turn_in_another_models_template_is_noted(capsys, end, is_noted):
    marked(encoder_of(template="{% for m in messages %}{{ m.content }}" + end + "{% endfor %}"), turns("a", "b"))
    assert ("which is no special token" in capsys.readouterr().err) == is_noted


@pytest.mark.parametrize(
    ("texts", "expected", "losses"),
    [
        (["a", "bb", "c", "dd"], ["<u>a<|end|>\n<a>⟦bb<|end|>⟧", "<u>c<|end|>\n<a>⟦dd<|end|>⟧"], {"turns"}),
        (["abcdefghijklmnopqrs", "yes"], ["<u>abcdeqrs<|end|>\n<a>⟦yes<|end|>⟧"], {"prompt"}),
        (["a", "abcdefghijklmnopqrs"], ["<u<a>⟦abcdefghijklmno⟧"], {"prompt", "answer"}),
    ],
)
def test_a_cut_spares_the_answers(texts, expected, losses):
    assert marked(encoder_of(max_length=20), turns(*texts)) == (expected, losses)


@pytest.mark.parametrize(
    "row",
    [
        {"messages": turns("Add\n\n1+1", "2")},
        {"Messages": json.dumps(turns("Add\n\n1+1", "2"))},
        {"conversations": [{"from": "human", "value": "Add\n\n1+1"}, {"from": "GPT", "value": "2"}]},
        {"instruction": "Add", "input": "1+1", "output": 2},
        {"prompt": "Add\n\n1+1", "completion": "2", "input": ""},
        {"prompt": turns([{"type": "text", "text": "Add\n\n1+1"}]), "response": [turns("", "2")[1]]},
    ],
)
def test_every_shape_of_row_gives_the_same_dialogue(row):
    assert dialogue_in(by_key(row)).messages == turns("Add\n\n1+1", "2")


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ({"text": "Hi"}, "has no messages"),
        ({"messages": "Hi"}, "it needs a list"),
        ({"messages": [{"role": "robot", "content": "Hi"}]}, "turn 1 of messages has the role 'robot'"),
        ({"messages": [{"role": "user"}]}, "has no content"),
        ({"messages": turns([{"type": "image_url"}])}, "only texts are read"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(cli, row, problem):
    Path("rows.jsonl").write_text("".join(f"{json.dumps(one)}\n" for one in ({"messages": turns("a", "b")}, row)))
    Path("run.yaml").write_text(yaml.safe_dump({"data": {"type": "chat", "train": "rows.jsonl"}}))
    cli("train", "run.yaml").assert_refused("rows.jsonl:2", problem)


@pytest.mark.parametrize(
    "source",
    [
        "{{ messages.__class__.__mro__ }}",
        "{{ 'a' * 10 ** 12 }}",
        "{{ 'a' * 1000000000000 }}",
        "{{ 'a'.ljust(1000000000000) }}",
        "{{ '{:1000000000000}'.format(1) }}",
        "{{ '%1000000000000d' % 1 }}",
        "{{ 'a\\na' | indent(1000000000000) }}",
        "{% set s = 'a' * 1000000 %}{{ s.replace('a', s) }}",
        "{% set s = 'a' * 1000000 %}{{ s | join(s) }}",
        "{% set n = namespace(s='ab') %}{% for _ in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}",
        "{% set n = namespace(s=9) %}{% for _ in range(99) %}{% set n.s = n.s * n.s %}{% endfor %}",
        "{% for _ in range(99999) %}{% for _ in range(99999) %}{% endfor %}{% endfor %}",
        "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
        "{% include 'secret' %}",
    ],
)
def test_a_template_cannot_leave_its_sandbox_or_run_on(source, monkeypatch):
    monkeypatch.setattr("trainkit.hub.chat_template._MOST_STEPS", 10_000)
    with pytest.raises(ValueError, match=r"unsafe|may not|more than|too much|recursion|no loader"):
        ChatTemplate(source, {}, "2026-01-01").render(messages=[])
