import pytest
import torch

from trainkit.errors import InputError
from trainkit.models.text.gpt import Gpt


def test_no_position_sees_what_follows_it():
    torch.manual_seed(0)
    model, tokens = Gpt(10, 16, 2, 2), torch.randint(10, (3, 9))
    torch.testing.assert_close(model(tokens)[1:2, :5], model(tokens[1:2, :5]))


def test_one_layer_tells_the_order_of_what_came_before():
    torch.manual_seed(0)
    first, second = Gpt(10, 16, 1, 2)(torch.tensor([[1, 2, 3], [2, 1, 3]]))[:, -1]
    assert (first - second).abs().max() > 1e-3


def test_heads_must_divide_the_width():
    with pytest.raises(InputError, match=r"model\.embedding_dim: must be a multiple of 6"):
        Gpt(10, 16, 1, 3)
