"""The runs to make. Each function writes its files and gives its config, without what all runs share."""

import shutil
from pathlib import Path

import yaml

import trainkit
from tests.pretrained import tiny
from tests.release.making import files

CASES = {}
BAG = {"type": "ngram_bag", "embedding_dim": 2}
MLP = {"type": "tabular_mlp", "hidden": [4], "embedding_dim": 2}
TAGGER = {"type": "bilstm_crf", "embedding_dim": 4, "num_filters": 4, "hidden_size": 3}
ESIM = {"type": "esim", "embedding_dim": 4, "hidden_size": 3}
GPT = {"type": "gpt", "embedding_dim": 8, "num_layers": 1, "num_heads": 2, "dropout": 0.1}


def case(function):
    CASES[function.__name__] = function
    return function


def config(task, train, model, data=None, **sections):
    data = {"type": task, "train": train, "dev": 0.25, "batch_size": 8} | (data or {})
    trainer = {"epochs": 2, "print_every_step": 1, "device": "cpu"} | sections.pop("trainer", {})
    return {"seed": 3, "data": data, "model": model, "trainer": trainer} | sections


def _reviews(model, data=None, **sections):
    return config("text_classification", files.table("train.csv", files.reviews()), model, data, **sections)


def _own(name):
    shutil.copy(Path(__file__).with_name("own_code.py"), "own_code.py")
    return f"./own_code.py:{name}"


def _points(train, data=None, **sections):
    model = {"type": "mlp", "hidden": [6], "dropout": 0.2}
    return config("dataset", train, model, data, loss="cross_entropy", metrics=["accuracy"], **sections)


@case
def text_cnn():
    return _reviews({"type": "text_cnn", "embedding_dim": 4, "num_filters": 3}, {"dev": 0.2, "test": 0.1})


@case
def text_bilstm():
    model = {"type": "text_bilstm", "hidden_size": 3}
    return _reviews(model, {"vectors": files.word_vectors(), "split": {"group": "user"}, "dev": 0.3})


@case
def ngram_bag():
    options = {"label_map": {"mixed": "bad"}, "format": "csv", "delimiter": ",", "quoting": True, "lowercase": False}
    return _reviews(BAG, options | {"columns": ["text", "label", "user"], "split_seed": 5, "sampler": "balanced"})


@case
def esim():
    return config("sentence_pair", files.pairs(), ESIM)


@case
def bilstm_crf():
    return config("sequence_labeling", files.sentences("train.conll"), TAGGER)


@case
def bilstm_softmax():
    train = files.sentences("train.conllu", lambda mark, kind: "PROPN", "VERB")
    return config("sequence_labeling", train, TAGGER | {"head": "softmax"})


@case
def tabular_classes():
    return config("tabular", files.table("train.csv", files.fruit()), MLP)


@case
def tabular_numbers():
    return config("tabular", files.prices(), MLP, {"split": {"time": "sold"}, "missing": ["?"]})


@case
def image_cnn():
    model = {"type": "image_cnn", "width": 2, "hidden": 4}
    return config("image_classification", files.image_folders(), model, {"flip": True, "crop": 0.2, "batch_size": 4})


@case
def resnet():
    return config("image_classification", files.idx_images(), {"type": "resnet", "width": 8, "blocks": [1, 1]})


@case
def gpt():
    return config("language_modeling", files.verse(), GPT, {"context_length": 8, "continuation_length": 6})


@case
def gpt_responses():
    return config("language_modeling", files.answers(), GPT, {"continuation_length": 4})


@case
def mlp_ema():
    extensions = [{"type": "ema", "decay": 0.8}, {"type": "early_stopping"}, {"type": "keep_checkpoints", "best": 1}]
    sections = {"optimizer": {"type": "adamw", "lr": 0.05}, "scheduler": {"type": "cosine", "warmup": "2 steps"}}
    return _points({"type": _own("Points"), "noisy": True}, extensions=extensions, **sections)


@case
def mlp_two_optimizers():
    first = {"type": "sgd", "name": "weights", "params": "*.weight", "lr": 0.1, "momentum": 0.9}
    second = {"type": "adam", "name": "biases", "lr": 0.03, "scheduler": {"type": "plateau", "patience": 0}}
    scheduler = {"type": "step", "every": "3 steps", "gamma": 0.5}
    trainer = {"micro_batch_size": 3, "clip_grad_norm": 0.5}
    return _points({"type": _own("Points")}, optimizer=[first, second], scheduler=scheduler, trainer=trainer)


@case
def mlp_stream():
    dev = {"type": _own("Points"), "size": 10}
    return _points({"type": _own("Stream")}, {"dev": dev}, optimizer={"type": "adam", "lr": 0.05})


def _pretrained(task, train, base, data=None, **options):
    return config(task, train, tiny.write(base, "base") | options, data, optimizer={"lr": 3e-3})


@case
def pretrained_texts():
    return _pretrained("text_classification", files.table("train.csv", files.reviews()), "bert")


@case
def pretrained_pairs_lora():
    return _pretrained("sentence_pair", files.pairs(), "bert", lora={"rank": 2, "dropout": 0.1})


@case
def pretrained_tags():
    return _pretrained("sequence_labeling", files.sentences("train.jsonl"), "bert")


@case
def pretrained_images():
    return _pretrained("image_classification", files.idx_images(), "vit")


@case
def pretrained_language():
    data = {"context_length": 8, "continuation_length": 4, "temperature": 0}
    return _pretrained("language_modeling", files.verse(), "gpt2", data)


@case
def pretrained_chat_lora():
    return _pretrained("language_modeling", files.answers(), "chat", {"continuation_length": 3}, lora={"rank": 2})


@case
def messy_large_numbers():
    return config("tabular", files.large_numbers(), MLP)


@case
def messy_dates():
    return config("tabular", files.dates(), MLP)


@case
def messy_parquet():
    return config("tabular", files.parquet_with_index(), MLP)


@case
def messy_xlsx():
    return config("tabular", files.workbook(), MLP)


@case
def messy_cells():
    return config("tabular", files.odd_cells(), MLP, {"label_type": "classes"})


@case
def messy_rare_positives():
    return config("tabular", files.rare_positives(), MLP, {"batch_size": 40})


@case
def messy_monitor_without_value():
    dev = files.table("dev.csv", files.fruit(seed=1)[:20:2])
    train = files.table("train.csv", files.fruit())
    return config("tabular", train, MLP, {"dev": dev, "batch_size": 10}, metrics=["auroc"])


@case
def messy_labels():
    rows = files.reviews(["1", "0", "-", "1.0", "food,staff", "staff,food"], size=42)
    return config("text_classification", files.table("train.csv", rows), BAG)


@case
def messy_dev_labels():
    train = files.table("train.csv", files.reviews(["1", "0"], size=30))
    dev = files.table("dev.csv", files.reviews(["1.0", "0.0"], size=8, seed=1))
    return config("text_classification", train, BAG, {"dev": dev})


@case
def messy_fasttext():
    return config("text_classification", files.fasttext(), BAG, {"format": "lines"})


@case
def messy_pairs():
    return config("sentence_pair", files.pairs(["entailment", "contradiction", "-"]), ESIM)


@case
def messy_lowercase_tags():
    train = files.sentences("train.conll", lambda mark, kind: f"{mark}-{kind}".lower(), "o")
    return config("sequence_labeling", train, TAGGER)


@case
def messy_suffix_tags():
    return config("sequence_labeling", files.sentences("train.conll", lambda mark, kind: f"{kind}-{mark}"), TAGGER)


@case
def messy_unmarked_tags():
    return config("sequence_labeling", files.sentences("train.jsonl", lambda mark, kind: kind), TAGGER)


@case
def messy_fact_over_default():
    return config("tabular", files.table("train.csv", files.fruit()), {"type": _own("Scaled")})


@case
def messy_init_from():
    """The new file has other numbers, and another commonest colour."""
    earlier = config("tabular", files.table("earlier.csv", files.fruit()), MLP, trainer={"out": "base"})
    trainkit.train(files.write("earlier.yaml", yaml.safe_dump(earlier)))
    Path("earlier.yaml").unlink()
    train = files.table("train.csv", files.fruit(seed=1, colours=("blue", "blue", "blue", "green", "red")))
    return config("tabular", train, MLP, trainer={"init_from": "base"})
