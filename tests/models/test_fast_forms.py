"""On a CPU the models take shortcuts. The plain forms, which the compiler and a GPU get, are their oracle."""

import numpy as np
import pytest
import torch

from trainkit.data.columns.text.encoder import TextInputs
from trainkit.data.columns.text.vocabulary import Vocabulary
from trainkit.engine.devices.hardware import Precision
from trainkit.models.layers.dropout import dropout
from trainkit.models.layers.row_sums import Entries
from trainkit.models.text.bilstm_crf import BiLstmCrf
from trainkit.models.text.esim import Esim
from trainkit.models.text.ngram_bag import NgramBag
from trainkit.models.text.text_bilstm import TextBiLstm
from trainkit.models.text.text_cnn import TextCNN

TEXTS = ["", "a", "b Unheard of 12", "c d e a b c d e a b c", "a a a a a a", "extraordinarily long words"]
NUM_SUBWORDS = 9000  # more than text_cnn keeps apart


def texts():
    return TextInputs(Vocabulary.of("abcde", lowercase=True), NUM_SUBWORDS).collate([text.split() for text in TEXTS])


def pairs():
    tokens, subwords = (part.unflatten(0, (-1, 2)) for part in texts())
    return tokens, subwords, (tokens[:, 0, :, None] == tokens[:, 1, None]) & (tokens[:, 0, :, None] != 0)


def sentences():
    tokens = texts()[0]
    return tokens, torch.randint(4, (*tokens.shape, 5)), torch.randint(3, (*tokens.shape, 2))


CASES = {
    "text_cnn": (lambda: TextCNN(10, NUM_SUBWORDS, 3, 6, 5), texts),
    "one_tap": (lambda: TextCNN(10, NUM_SUBWORDS, 3, 6, 5, (1,), bag_share=0), texts),
    "many_classes": (lambda: TextCNN(10, NUM_SUBWORDS, 40, 6, 5, (7, 1)), texts),
    "ngram_bag": (lambda: NgramBag(10, NUM_SUBWORDS, 3, 6, ngrams=4), texts),
    "text_bilstm": (lambda: TextBiLstm(10, NUM_SUBWORDS, 3, 6, 4, 2), texts),
    "esim": (lambda: Esim(10, NUM_SUBWORDS, 3, 6, 4), pairs),
    "bilstm_crf": (lambda: BiLstmCrf(10, 4, [3, 3], 5, 5, None, None, 6, 7, 2, 4, 2), sentences),
}


@pytest.fixture(params=CASES)
def case(request):
    torch.manual_seed(0)
    model, inputs = (make() for make in CASES[request.param])
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return model, inputs


def outputs_and_gradients(model, inputs, bf16=False):
    with Precision("bf16" if bf16 else "fp32", torch.device("cpu"), [model]).autocast():
        output = model(*inputs)
    output = output["emissions"] if isinstance(output, dict) else output
    weights = torch.randn(output.shape, generator=torch.Generator().manual_seed(0))
    model.zero_grad()
    (output * weights).sum().backward()
    return {"output": output} | {name: p.grad for name, p in model.named_parameters() if p.grad is not None}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_outputs_and_gradients_are_those_of_the_plain_form(case, dtype, monkeypatch):
    model, inputs = case
    fast = outputs_and_gradients(model.to(dtype).eval(), inputs)
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: True)
    monkeypatch.setattr(torch.Tensor, "numpy", None)
    torch.testing.assert_close(fast, outputs_and_gradients(model, inputs), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_embedding_each_different_token_once_changes_only_rounding(case, precision, monkeypatch):
    model, inputs = case
    expected = outputs_and_gradients(model.eval(), inputs)["output"]
    monkeypatch.setattr("trainkit.models.text.token_encoder._LEAST_REPEATING", 1)
    monkeypatch.setattr("trainkit.models.layers.pooled_convolution._WINDOWS_AT_ONCE", 7)
    assert outputs_and_gradients(model, inputs)["output"].equal(expected)
    with torch.no_grad(), Precision(precision, torch.device("cpu"), [model]).autocast():
        output = model(*inputs)
    output = output["emissions"] if isinstance(output, dict) else output
    tolerance = 0.1 if precision == "bf16" else 1e-5
    torch.testing.assert_close(output.float(), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("is_plain", [False, True])
def test_both_forms_train_in_bf16(case, is_plain, monkeypatch):
    model, inputs = case
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: is_plain)
    exact = outputs_and_gradients(model.eval(), inputs)
    rounded, training = (outputs_and_gradients(model.train(mode), inputs, bf16=True) for mode in (False, True))
    torch.testing.assert_close(rounded["output"].float(), exact["output"], rtol=0.05, atol=0.1)
    assert training.keys() == exact.keys() and all(value.isfinite().all() for value in training.values())


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_keeps_its_share_independently_and_the_mean(rate):
    torch.manual_seed(0)
    values = dropout(torch.ones(50_001, 4), rate, training=True)
    assert (values == 0).float().mean(0).tolist() == pytest.approx([rate] * 4, abs=0.01)
    assert values.unique().tolist() == pytest.approx([0, 1 / (1 - rate)], rel=1e-3)
    assert (values.T.corrcoef() - torch.eye(4)).abs().max() < 0.02


@pytest.mark.parametrize("case", ["text_cnn", "bilstm_crf"], indirect=True)
def test_a_compiled_model_gives_the_same(case):
    model, inputs = case
    expected = outputs_and_gradients(model.eval(), inputs)
    model.compile(backend="eager")
    torch.testing.assert_close(outputs_and_gradients(model, inputs), expected, rtol=1e-4, atol=1e-4)
    assert outputs_and_gradients(model.train(), inputs).keys() == expected.keys()


@pytest.mark.parametrize("highest_row", [7, 2**22 - 1, 2**22, 2**31 - 1])  # 1,000 places take 10 bits of a key
def test_entries_are_transposed_as_by_a_stable_sort(highest_row):
    random = np.random.default_rng(0)
    rows = random.choice([0, 1, highest_row // 2, highest_row], 1000)
    entries = Entries(np.arange(1000) // 3, rows, random.random(1000))
    order = rows.argsort(kind="stable")
    np.testing.assert_array_equal(entries.transposed(), [rows[order], entries.sums[order], entries.weights[order]])
