import pytest
import torch

from trainkit.errors import InputError
from trainkit.models.text.gpt import Gpt


@pytest.mark.parametrize("ngrams", [1, 2, 7])
def test_no_position_sees_what_follows_it(ngrams):
    torch.manual_seed(0)
    model, tokens = Gpt(10, 16, 2, 2, ngrams=ngrams), torch.randint(10, (3, 9))
    if model.ngrams:
        torch.nn.init.normal_(model.ngrams.weight)
    torch.testing.assert_close(model(tokens)[1:2, :5], model(tokens[1:2, :5]))


def test_a_vector_of_ngrams_follows_from_the_last_tokens_and_their_order():
    embedding = Gpt(10, 16, 1, 2, ngrams=3).ngrams
    torch.nn.init.normal_(embedding.weight)
    first, same, *others = embedding(torch.tensor([[0, 1, 2, 3], [9, 1, 2, 3], [0, 2, 1, 3], [0, 9, 2, 3]]))[:, -1]
    assert first.equal(same)
    assert not any(map(first.equal, others))


def test_one_layer_tells_the_order_of_what_came_before():
    torch.manual_seed(0)
    first, second = Gpt(10, 16, 1, 2)(torch.tensor([[1, 2, 3], [2, 1, 3]]))[:, -1]
    assert (first - second).abs().max() > 1e-3


def test_heads_must_divide_the_width():
    with pytest.raises(InputError, match=r"model\.embedding_dim: must be a multiple of 6"):
        Gpt(10, 16, 1, 3)
