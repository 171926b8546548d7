"""Text to text from scratch: its tokens, its references, and what it writes."""

import json
from pathlib import Path
from random import Random

import pytest
import sacrebleu
import torch
import yaml

import trainkit
from tests.samples import text_to_text
from trainkit.data.columns.text.pairs import END, Side
from trainkit.inference.trained import parts_of_trained
from trainkit.metrics.texts import Bleu, Chrf, ExactMatch, TokenErrorRate
from trainkit.models.text.seq2seq import Seq2Seq

WORDS = [
    f"{first}{second}{third}" for first in "bdfg" for second in "aeiou" for third in ("ck", "nd", "st", "mp", "lt")
]


def table(rows, name="pairs.csv", header="source,target"):
    Path(name).write_text("".join(f"{line}\n" for line in [header, *map(",".join, rows)]))
    return name


def configure(rows=None, **data):
    files = {"type": "text_to_text", "train": table(rows)} if rows else text_to_text.write(Path())
    config = {"data": files | data, "model": text_to_text.MODELS[0], "trainer": {"max_steps": 2, "out": "run"}}
    Path("run.yaml").write_text(yaml.safe_dump(config))


def drawn(tokens, count, separator=" "):
    random = Random(0)
    return [separator.join(random.choices(tokens, k=count)) for _ in range(300)]


@pytest.mark.parametrize(
    ("texts", "unit"),
    [
        (drawn("abc", 6, ""), "characters"),
        (drawn(["AH", "K", "ZH"], 5), "words"),
        (drawn(WORDS, 12), "words"),
        (drawn(WORDS, 12, "\n"), "characters"),  # words would lose the line breaks
        (drawn([str(number) for number in range(100)], 2, " + "), "characters"),
        (drawn([f"word{number}" for number in range(9000)], 12), "characters"),  # most would be unknown
    ],
)
def test_a_side_takes_the_tokens_that_suit_its_texts_and_gives_them_back(texts, unit):
    side = Side.fit(texts, "auto", None)
    assert side.unit == unit and side.decode(side.encode(texts[0])[:-1]) == texts[0]


def test_the_metrics_take_any_of_several_references():
    texts = ["the cat sat on  the mat", "a dog ran off to the park"]
    references = [["a cat sat down", "the cat sat on the mat"], ["the dog ran to the park today"]]

    def score(metric):
        return metric.compute(metric.update(texts, references))

    streams = [["a cat sat down", references[1][0]], ["the cat sat on the mat", None]]
    assert score(ExactMatch()) == 0.5 and score(TokenErrorRate()) == 3 / 13
    assert score(Bleu()) == sacrebleu.corpus_bleu(texts, streams).score > 50
    assert score(Chrf()) == sacrebleu.corpus_chrf(texts, streams).score
    assert TokenErrorRate(characters=True).update(["kitten"], [["sitting"]]) == {"edits": 3, "tokens": 7}


@pytest.mark.parametrize("in_bfloat16", [False, True])
@torch.no_grad()
def test_the_cache_gives_the_logits_of_each_text_alone_while_rows_end_and_repeat(in_bfloat16):
    torch.manual_seed(0)
    model, sources = Seq2Seq(9, 9, 16, 1, 2, 2).eval(), [[3, 4, 5, 6, END], [7, END], [8, 3, END]]
    texts = [(source, [END]) for source in sources]
    with torch.autocast("cpu", enabled=in_bfloat16):
        continuation = model.continuation(sources)
    for rows, tokens in [([0, 1, 2], [3, 4, 5]), ([2, 2, 0], [6, 7, 8]), ([1, 2], [3, 3])]:
        with torch.autocast("cpu", enabled=in_bfloat16):
            continuation.advance(rows, tokens)
        texts = [(texts[row][0], [*texts[row][1], token]) for row, token in zip(rows, tokens, strict=True)]
        alone = torch.stack([model(*map(torch.tensor, ([source], [written])))[0, -1] for source, written in texts])
        torch.testing.assert_close(continuation.logits.float(), alone, rtol=0, atol=0.03 if in_bfloat16 else 1e-5)


@pytest.mark.parametrize("decoding", [{}, {"num_beams": 3}, {"temperature": 1.0}])
def test_rows_with_one_source_stay_together_and_are_scored_once_as_predict_writes(cli, decoding):
    rows = [
        (word, f"{word[: number + 1]} x") for number in range(3) for word in WORDS[:20] if number < 2 or "a" in word
    ]
    configure(rows, dev=0.4, **decoding)
    result = cli(
        "train",
        "run.yaml",
        "metrics=[chrf]",
        "optimizer.lr=0.03",
        "trainer={max_steps: 12, train_metrics: true}",
        "--json",
    )
    trained, references = trainkit.load("run"), {}
    for row in (predicted := list(trained.predict_file(split="dev"))):
        references.setdefault((row["source"], row["prediction"]), []).append(row["target"])
    assert len(predicted) == sum(source in dict(list(references)) for source, _ in rows) > 2 * len(references)
    expected = Chrf().compute(Chrf().update([text for _, text in references], references.values()))
    assert result.json["best"]["metrics"]["chrf"] == pytest.approx(expected) and expected > 0
    assert "' -> '" in result.err and "train/chrf" not in Path("run/metrics.jsonl").read_text()
    assert "conflicting" not in cli("check", "run.yaml", "--data-only").out


def test_long_and_empty_rows_are_noted_and_a_cut_target_does_not_end(cli):
    configure([("abcdefgh", "ab"), ("ab", "abcdefgh"), ("ab", " "), ("b", "a")], max_length=4)
    notes = cli("train", "run.yaml").err
    assert "pairs.csv:2: 2 rows cut to data.max_length, 4" in notes and "pairs.csv:4: dropped 1 row" in notes
    first, second, _ = parts_of_trained(trainkit.load("run")).task.dataset("train")
    assert first.source[-1] == END
    assert len(first.source) == len(second.target) == 4 and END not in second.target
    assert "new.csv:3: " in cli("predict", "run", table([("ab",), ("AB",)], "new.csv", "Source")).err


def test_batches_go_by_tokens_unless_the_user_sizes_them(cli):
    configure()
    for number, given in enumerate([[], ["data.batch_size=7"], ["data.drop_last=true"]]):
        assert cli("train", "run.yaml", f"trainer.out={number}", *given).status == 0
        assert bool(yaml.safe_load(Path(f"{number}/config.yaml").read_text())["data"]["batch_tokens"]) == (not given)


def test_a_metric_of_texts_is_refused_where_nothing_is_written(cli, config):
    cli("train", config(model="mlp"), "metrics=[bleu]").assert_refused("must write texts")


@pytest.mark.parametrize(
    ("header", "arguments", "columns"),
    [
        ("Target,Source", [], ["Source", "Target"]),
        ("word,sounds", ["--label", "sounds"], ["word", "sounds"]),
        ("word,sounds", ["data.type=text_to_text"], ["word", "sounds"]),
        ("word,sounds", ["data.target_column=word"], ["sounds", "word"]),
    ],
)
def test_init_finds_the_columns(cli, header, arguments, columns):
    assert cli("init", table([(word, " ".join(word)) for word in WORDS], header=header), *arguments).status == 0
    data = yaml.safe_load(Path("pairs.yaml").read_text())["data"]
    assert [data[key] for key in ("type", "source_column", "target_column")] == ["text_to_text", *columns]


def test_init_takes_targets_that_repeat_for_classes(cli):
    assert cli("init", table([(text, text[0]) for text in drawn(WORDS, 6)], header="text,target")).status == 0
    assert yaml.safe_load(Path("pairs.yaml").read_text())["data"]["type"] == "text_classification"


def test_the_report_shows_texts(cli):
    configure()
    cli("train", "run.yaml")
    assert cli("report", "run", "--output", "page.html").status == 0
    assert json.loads(Path("dev.jsonl").read_text().splitlines()[0])["source"] in Path("page.html").read_text()
