import pytest
import torch

from trainkit.data.columns.text.encoder import TextInputs
from trainkit.data.columns.text.vocabulary import Vocabulary
from trainkit.models.text.ngram_bag import NgramBag
from trainkit.models.text.text_bilstm import TextBiLstm
from trainkit.models.text.text_cnn import TextCNN

ENCODER = TextInputs(Vocabulary.of("abcde", lowercase=True), 64)
MODELS = [
    (TextCNN, {"num_filters": 16}),
    (TextCNN, {"num_filters": 16, "kernel_sizes": (7,), "bag_share": 0}),
    (TextBiLstm, {"hidden_size": 16, "num_layers": 2}),
    (NgramBag, {}),
]


def built(kind, options):
    torch.manual_seed(0)
    return kind(10, 64, 3, embedding_dim=16, **options)


def logits(model, texts):
    return model(*ENCODER.collate([text.split() for text in texts]))


def trained(model, texts):
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(40):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits(model, texts * 4), torch.arange(3).repeat(4)).backward()
        optimizer.step()
    return model.eval()


@pytest.mark.parametrize(("kind", "options"), [*MODELS, (TextCNN, {"kernel_sizes": (1,)}), (NgramBag, {"ngrams": 1})])
def test_a_prediction_depends_on_neither_padding_nor_the_batch(kind, options):
    model, texts = built(kind, options).eval(), ["", "a", "b new", "c d e a b c d e a b c"]
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    alone = torch.cat([logits(model, [text]) for text in texts])
    torch.testing.assert_close(logits(model, texts), alone, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("kind", "options"), MODELS)
def test_it_learns_the_order_of_words(kind, options):
    texts = ["a b", "b a", ""]
    assert logits(trained(built(kind, options), texts), texts).argmax(1).tolist() == [0, 1, 2]


def test_a_new_word_is_known_by_its_subwords():
    model = trained(built(NgramBag, {}), ["wonderful", "horrible", "a"])
    assert logits(model, ["wonderfully", "horribly"]).argmax(1).tolist() == [0, 1]


@pytest.mark.parametrize("is_plain", [False, True])
@pytest.mark.parametrize("size", [1, 8])
def test_training_gives_each_text_to_one_path(size, is_plain, monkeypatch):
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: is_plain)
    model = built(TextCNN, {"dropout": 0, "word_dropout": 0})
    model.bag.eval()
    texts = [" ".join("abcdeabc"[: n + 1]) for n in range(size)]
    bag = logits(model.bag, texts)
    convolved = 2 * logits(model.eval(), texts) - bag
    model.training = True
    runs = torch.stack([logits(model, texts) for _ in range(12)])
    by_bag, by_convolutions = ((runs - path).abs().amax(2) < 1e-5 for path in (bag, convolved))
    assert (by_bag ^ by_convolutions).all() and by_bag.any() and by_convolutions.any()
    runs.sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
