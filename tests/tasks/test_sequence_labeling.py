import itertools
from pathlib import Path

import pytest
import torch
import yaml
from seqeval.metrics import f1_score

import trainkit
from tests.release.compare import differences
from tests.samples.sequence_labeling import MODELS, write
from trainkit.errors import InputError
from trainkit.heads.spans import spans_of
from trainkit.models.text.bilstm_crf import BiLstmCrf
from trainkit.tasks.sequence_labeling.task import SequenceLabeling

SCHEMES = {
    "IOB1": "I-A I-A B-A O I-Z I-A I-A I-A",
    "BIO": "B-A I-A B-A O B-Z B-A I-A I-A",
    "BIOES": "B-A E-A S-A O S-Z B-A I-A E-A",
    "BILOU": "B-A L-A U-A O U-Z B-A I-A L-A",
}


def corpus(name, *sentences):
    Path(name).write_text("\n".join("".join(f"w{tag} {tag}\n" for tag in tags.split()) for tags in sentences))
    return Path(name)


def fitted(*files, **options):
    task = SequenceLabeling(*files, **options)
    task.fit()
    return task


def runner(task):
    torch.manual_seed(0)
    facts = {name: value for name, value in task.facts().items() if name not in ("labels", "class_dim")}
    model = BiLstmCrf(**facts, embedding_dim=4, num_filters=4, hidden_size=4).eval()
    return torch.no_grad()(lambda samples: model(**task.collate(samples)[0]))


@pytest.mark.parametrize("tags", SCHEMES.values(), ids=SCHEMES)
def test_every_scheme_gives_the_same_spans(tags):
    task = fitted(corpus("train.txt", tags))
    assert task.tagset.spans(tags.split()) == [(0, 2, "A"), (2, 3, "A"), (4, 5, "Z"), (5, 8, "A")]
    assert task.fitted_defaults()["metrics"] == ["span_f1"]


@pytest.mark.parametrize("tags", SCHEMES.values(), ids=SCHEMES)
def test_a_scheme_allows_one_way_to_write_each_set_of_spans(tags):
    tagset = fitted(corpus("train.txt", tags)).tagset

    def is_valid(path):
        return all(tagset.scheme.allows(*pair) for pair in itertools.pairwise(["O", *path, "O"]))

    valid = filter(is_valid, itertools.product([tag for tag in tagset.tags if "Z" not in tag], repeat=4))
    spans = [tuple(spans_of(path)) for path in valid]
    assert is_valid(tags.split())
    assert len(spans) == len(set(spans)) == 34  # the ways to lay spans of one type over four tokens


@pytest.mark.parametrize("tags", ["NOUN VERB", "B I X NN VB", "O PER LOC", "S M L"])
def test_other_tags_are_scored_by_accuracy(tags):
    assert fitted(corpus("train.txt", tags)).fitted_defaults()["metrics"] == ["accuracy"]


def test_a_slip_among_span_tags_is_reported(capsys):
    task = fitted(corpus("train.txt", "B-A I-A O", "O 0"))
    assert task.fitted_defaults()["metrics"] == ["span_f1"]
    assert "train.txt:6: tags that mark no span" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("train", "dev", "expected"),
    [("B-A I-A O", "B-A O B-Z I-Z", {"span_f1": 2 / 3, "accuracy": 0.5}), ("N V", "N V X Y", {"accuracy": 0.5})],
)
def test_a_tag_that_train_lacks_is_reported_and_missed(cli, train, dev, expected):
    corpus("train.txt", train)
    tags = dev.split()
    Path("dev.txt").write_text("\n" + "".join(f"w{tags[min(place, 1)]} {tag}\n" for place, tag in enumerate(tags)))
    Path("oracle.py").write_text(  # after the five reserved ones, words are in the order of their tags
        "import torch\n"
        "class Oracle(torch.nn.Embedding):\n"
        "    def __init__(self, vocab_size: int, num_classes: int):\n"
        "        super().__init__(vocab_size, num_classes, _weight=torch.eye(vocab_size, num_classes).roll(5, 0))\n"
        "    def forward(self, tokens, **rest):\n"
        "        return super().forward(tokens)\n"
    )
    data = {"type": "sequence_labeling", "train": "train.txt", "dev": "dev.txt", "min_count": 1}
    Path("run.yaml").write_text(yaml.safe_dump({"data": data, "model": "./oracle.py:Oracle", "metrics": [*expected]}))
    result = cli("train", "run.yaml", "--json")
    assert {name: result.json["best"]["metrics"][name] for name in expected} == pytest.approx(expected)
    assert "dev.txt:4: train lacks the tag of 2 tokens" in result.err


def test_the_heads_pairs_name_confused_missed_and_made_up_spans():
    task = fitted(corpus("train.txt", SCHEMES["BIO"]))
    true, predicted = (torch.tensor([task.tagset.encode(t.split())]) for t in ("B-A B-A B-A I-A", "B-A B-Z B-A O"))
    (outcome,) = task.head.outcomes(torch.nn.functional.one_hot(predicted, 6), true)
    assert outcome.pairs == [("A", "A"), ("A", "Z"), ("A", None), (None, "A")]


def test_an_overlong_sentence_is_cut_for_training_alone():
    long = " ".join(["B-A I-A I-A O"] * 5)
    task = fitted(corpus("train.txt", long), corpus("dev.txt", long), max_length=6)
    assert [len(target) for _, target in task.dataset("train")] == [4] * 5
    assert [len(target) for _, target in task.dataset("dev")] == [20]
    assert len(task.predict([{"tokens": ["w"] * 1000}], runner(task))[0]["prediction"]) == 1000


def test_every_record_gets_a_tag_per_token_whatever_its_neighbours(tmp_path):
    task = fitted(Path(write(tmp_path)["train"]))
    records = [
        {"tokens": ["Ann", "left"], "column2": ["NNP", "new"]},
        {"tokens": []},
        {"tokens": None},
        {},
        {"Tokens": ["", "<padding>", "東京", "x" * 500]},
        {"tokens": "Bo Lind ."},
        {"text": "Bo saw Oslo."},
    ]
    results = task.predict(records, runner(task))
    assert [len(result["prediction"]) for result in results] == [2, 0, 0, 0, 4, 3, 4]
    assert results[-1]["tokens"] == ["Bo", "saw", "Oslo", "."]
    assert differences(results, [task.predict([record], runner(task))[0] for record in records]) == []
    with pytest.raises(InputError, match="record 1: expected a list under 'tokens'"):
        task.predict([{"sentence": "Hi"}], runner(task))


@pytest.mark.parametrize(
    ("content", "fields"),
    [("Ann NNP O", ["tokens", "column2", "tags"]), ("Ann NNP", ["tokens", "column2"]), ("Ann", ["tokens"])],
)
def test_records_need_no_tags(tmp_path, capsys, content, fields):
    task = fitted(Path(write(tmp_path)["train"]))
    Path("new.txt").write_text(f"\n{content}\n\n{content}\n")
    record = dict(zip(fields, ([cell] for cell in content.split()), strict=True))
    assert list(task.records(Path("new.txt"))) == [(2, record), (4, record)]
    assert ("tagging without column2" in capsys.readouterr().err) == (len(fields) == 1)


@pytest.mark.parametrize("model", MODELS, ids=["crf", "softmax"])
def test_a_checkpoint_alone_predicts_the_spans_that_were_scored(cli, tmp_path, model):
    data = write(tmp_path)
    config = {"data": data, "model": model, "optimizer": {"lr": 0.03}, "trainer": {"epochs": 3, "out": "run"}}
    Path("run.yaml").write_text(yaml.safe_dump(config))
    score = cli("train", "run.yaml", "--json").json["test"]["metrics"]["span_f1"]
    Path(data["train"]).unlink()
    trained = trainkit.load("run")
    results = list(trained.predict_file(data["test"]))
    (named,) = trained.predict([{"text": "Bo Lind saw", "column2": "NNP NNP VBD"}])
    assert named["spans"] == [{"start": 0, "end": 2, "type": "PER", "text": "Bo Lind", "start_char": 0, "end_char": 7}]
    assert score > 0.9
    assert score == pytest.approx(f1_score([one["tags"] for one in results], [one["prediction"] for one in results]))


def test_vectors_start_the_embedding_and_are_not_needed_again(cli, tmp_path):
    Path("vectors.txt").write_text("oslo 1 2 3\nparis 4 5 6\n")
    data = write(tmp_path) | {"vectors": "vectors.txt"}
    Path("run.yaml").write_text(yaml.safe_dump({"data": data, "trainer": {"max_steps": 1, "freeze": "embedding"}}))
    out = cli("train", "run.yaml", "--json").json["out"]
    Path("vectors.txt").unlink()
    vocabulary = torch.load(Path(out, "best.pt"), weights_only=True)["data"]["state"]["vocabulary"]
    assert trainkit.load(out).model.embedding.weight[vocabulary.index("oslo")].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("John lives here\n", "no tag of train"),
        ("id,text\n1,Paris\n2,John\n", "looks like a table"),
        ("The cat sat on the mat .\n", "has 7 columns"),
        ("Hi there\nHi you\nHow are you\n", "has 3 columns"),
    ],
)
def test_raw_text_is_not_taken_for_a_column_file(tmp_path, content, problem):
    Path("new.txt").write_text(content)
    with pytest.raises(InputError, match=rf'{problem}.*\n.*JSON Lines like {{"text"'):
        list(fitted(Path(write(tmp_path)["train"])).records(Path("new.txt")))


def test_the_columns_assumed_in_prediction_are_noted(tmp_path, capsys):
    Path("new.txt").write_text("Ann NNP _\n")
    assert len(list(fitted(Path(write(tmp_path)["train"])).records(Path("new.txt")))) == 1
    assert "with the columns tokens, column2, tags; for running text" in capsys.readouterr().err
