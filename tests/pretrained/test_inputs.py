"""What a pretrained model is given and gives, against transformers used in the plain way."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import trainkit
from tests.pretrained import tiny
from trainkit.data.pretrained import language
from trainkit.models.pretrained.networks import group_ends


def trained(*overrides):
    trainkit.train("run.yaml", overrides)
    loaded = trainkit.load("run")
    return loaded, loaded._task, loaded.model.merged()


def tokenizer(**options):
    return transformers.AutoTokenizer.from_pretrained("model", **options)


def chances(row):
    return list(row["probabilities"].values())


def write_pairs(pairs, name="pairs.jsonl"):
    Path(name).write_text("".join(json.dumps({"prompt": one, "response": two}) + "\n" for one, two in pairs))
    return {"train": name}


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_a_pair_is_framed_and_cut_as_transformers_does_it(experiment, kind):
    experiment("sentence_pair", kind)
    _, task, _ = trained()
    pairs = [("x" * one, "y" * two) for one, two in itertools.product([1, 9, 10, 11, 12, 30], repeat=2)]
    ours = task.encoder.collate([task.encoder.split(pair)[0] for pair in pairs])
    theirs = tokenizer()(*map(list, zip(*pairs, strict=True)), padding=True, truncation=True, max_length=tiny.LIMIT)
    assert {name: rows.tolist() for name, rows in ours.items()} == dict(theirs)


@pytest.mark.parametrize("kind", ["bert", "roberta", "gpt2"])
def test_a_text_gets_the_same_scores_in_a_ragged_batch_as_alone(experiment, kind):
    experiment("text_classification", kind)
    loaded, task, network = trained("data.batch_size=32")
    texts = ["fine film", "z" * 200, "a \ud83d", *["no"] * 20, "a quite poor plot"]
    for text, row in zip(texts, loaded.predict([{"text": text} for text in texts], probabilities=True), strict=True):
        options = {"truncation": True, "max_length": task.encoder.max_length, "return_tensors": "pt"}
        expected = network(**tokenizer()(text.replace("\ud83d", "?"), **options)).logits[0].softmax(0)
        assert chances(row) == pytest.approx(expected.tolist(), abs=1e-5)
    assert np.isfinite(chances(loaded.predict([{"text": ""}], probabilities=True)[0])).all()


def test_groups_by_length_change_no_gradient(experiment):
    experiment("language_modeling")
    model = trained()[0].model
    mask = (torch.arange(40) < torch.tensor([2, 40, 1, 3, 38, 2, 2])[:, None]).long()
    inputs = {"input_ids": torch.randint(200, mask.shape), "attention_mask": mask}
    assert group_ends(sorted(mask.sum(1).tolist()), 100) == [5, 7] and group_ends([3, 4, 5], 100) == [3]
    ours, theirs = (
        torch.autograd.grad(logits[mask.bool()].square().mean(), list(model.parameters()))
        for logits in (model(**inputs), model.network(**inputs).logits)
    )
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize(
    ("overrides", "words"), [([], "2 texts cut to the limit of the model, 24"), (["data.max_length=9"], "3 texts cut")]
)
def test_cut_texts_are_counted(cli, experiment, overrides, words):
    Path("train.csv").write_text(f"text,label\nfine,a\n{'x' * 23},b\n{'x' * 22},a\n{'y' * 99},b\n")
    experiment("text_classification", data={"train": "train.csv"})
    assert f"train.csv:3: {words}" in cli("train", "run.yaml", *overrides).err


@pytest.mark.parametrize("kind", ["bert", "roberta"])
def test_a_word_is_tagged_at_its_first_subword(experiment, kind):
    experiment("sequence_labeling", kind)
    loaded, task, network = trained()
    words = ["Bo", "took", "a", "l'été"]
    ours = loaded.model(**task.encoder.collate([task.encoder.encode([words])]))[0]
    encoded = tokenizer()(" ".join(words), return_tensors="pt")
    firsts = [encoded.char_to_token(place) for place in (0, 3, 8, 10)]
    if kind == "roberta":  # a space that merges with nothing opens the word after it
        firsts[2:] = [first - 1 for first in firsts[2:]]
    torch.testing.assert_close(ours[:, : len(task.tagset.tags)], network(**encoded).logits[0, firsts])


def test_a_long_sentence_is_read_in_windows(experiment):
    experiment("sequence_labeling")
    loaded, task, _ = trained()
    for count in (22, 23, 34, 100):
        words = ["abcdefghijklmnopqrstuvwxyz"[place % 26] for place in range(count)]
        windows, places = task.encoder.encode([words])
        assert [task.encoder.vocabulary.tokens[windows[one][at]] for one, at in places] == words
        assert max(map(len, windows)) == tiny.LIMIT
        assert all(min(at, tiny.LIMIT - 1 - at) > 5 for _, at in places[5:-5])
    records = [{"tokens": ["Ann", "\u200b", "x" * 90, *["saw"] * 50]}, {"tokens": []}, {"tokens": ["Bo", "left"]}]
    tags = [row["prediction"] for row in loaded.predict(records)]
    assert list(map(len, tags)) == [53, 0, 2]
    assert tags == [loaded.predict([record])[0]["prediction"] for record in records]


def test_a_tag_that_train_lacks_is_a_miss_with_a_finite_loss(experiment):
    experiment("sequence_labeling")
    Path("new.conll").write_text("Ann NNP B-NEW\nsaw VBD O\n")
    scores = trained()[0].evaluate(data="new.conll")["metrics"]
    assert scores["span_f1"] == 0 and 0 < scores["loss"] < 30


@pytest.mark.parametrize(("kind", "size"), [("vit", None), ("resnet", None), ("resnet", 8)])
def test_an_image_is_prepared_as_its_processor_does_it(experiment, kind, size):
    experiment("image_classification", kind)
    loaded, _, network = trained(*[f"data.image_size={size}"] * bool(size))
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (30, 47, 3), np.uint8))
    options = {"size": {"shortest_edge": size}} if size else {}
    processor = transformers.AutoImageProcessor.from_pretrained("model", backend="pil", **options)
    expected = network(**processor(image, return_tensors="pt")).logits[0].softmax(0).tolist()
    assert chances(loaded.predict([{"image": image}], probabilities=True)[0]) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("kind", ["gpt2", "chat"])
def test_the_loss_is_on_the_response_alone_and_predict_generates(experiment, kind):
    pairs = [(" to be ", "or not "), ("", "yes"), ("a longer one", "t t")]
    experiment("language_modeling", kind, write_pairs(pairs) | {"continuation_length": 9})
    (loaded, _, network), words = trained(), tokenizer()
    total = count = 0
    for prompt, response in pairs:
        if kind == "chat":
            turns = [{"role": "user", "content": prompt}, {"role": "assistant", "content": response}]
            asked = words.apply_chat_template(turns[:1], add_generation_prompt=True)["input_ids"]
            whole = words.apply_chat_template(turns)["input_ids"][:-1]  # a line break follows the end of the turn
        else:
            asked = words.encode(prompt) or [0]
            whole = [*asked, *words.encode(response), 0]
        labels = torch.tensor([[-100] * len(asked) + whole[len(asked) :]])
        total += network(torch.tensor([whole]), labels=labels).loss.item() * (len(whole) - len(asked))
        count += len(whole) - len(asked)
        made = network.generate(torch.tensor([asked]), max_new_tokens=9, eos_token_id=[0, whole[-1]])[0, len(asked) :]
        assert loaded.predict([{"prompt": prompt}])[0]["prediction"] == words.decode(made, skip_special_tokens=True)
    assert loaded.evaluate("train")["metrics"]["loss"] == pytest.approx(total / count, rel=1e-5)


@pytest.mark.parametrize("model", ["pretrained", "gpt"])
def test_a_response_is_learnt_with_its_end(experiment, model):
    experiment("language_modeling", "chat", write_pairs([("up", "down"), ("in", "out")] * 4))
    own = ["model={type: gpt, embedding_dim: 16, num_layers: 1, num_heads: 2}"] * (model == "gpt")
    trainkit.train("run.yaml", ["trainer.max_steps=50", "optimizer.lr=0.03", *own])
    assert [row["prediction"] for row in trainkit.load("run").predict_file("pairs.jsonl")][:2] == ["down", "out"]


def test_a_long_pair_keeps_the_end_of_its_prompt_and_the_start_of_its_response(cli, experiment):
    pairs = [("a", "b"), ("abcdefghijkl", "xy"), ("no response", " "), ("abcdefghijkl", "mnopqrsuvwxy")]
    experiment("language_modeling", data=write_pairs(pairs) | {"context_length": 8})
    notes = cli("train", "run.yaml").err
    assert "pairs.jsonl:2: 2 pairs cut to data.context_length, 8 tokens" in notes and "pairs.jsonl:3: dropped" in notes
    kept = trainkit.load("run")._task.dataset("train").encoded[1:]
    assert [[tokenizer().decode(part.tolist()) for part in pair] for pair in kept] == [
        ["ghijkl", "xy<|endoftext|>"],
        ["ijkl", "mnopq"],
    ]


def test_a_stream_is_encoded_in_parts_and_continued_past_the_limit(experiment, monkeypatch):
    config = experiment("language_modeling")
    loaded, task, _ = trained("data.continuation_length=70", "data.temperature=0")
    monkeypatch.setattr(language, "_CHUNK", 50)
    targets = [number for _, target in task.dataset("dev") for number in target]
    assert targets == tokenizer().encode(Path(config["data"]["dev"]).read_text())
    one, two = loaded.predict([{"text": "x" * 10 + "tick" * 12}, {"text": "y" * 99 + "tick" * 12}])
    assert one["prediction"] == two["prediction"] != ""
