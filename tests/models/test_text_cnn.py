import pytest
import torch

from trainkit.data.sequences import padded
from trainkit.models.text_cnn import TextCNN

TEXTS = [[], [3], [4, 5], [6, 7, 8, 9, 3, 4, 5, 6, 7]]


@pytest.mark.parametrize("kernel_sizes", [(1,), (2, 3), (7,)])
def test_a_prediction_depends_on_neither_padding_nor_the_batch(kernel_sizes):
    torch.manual_seed(0)
    model = TextCNN(10, 3, embedding_dim=8, num_filters=16, kernel_sizes=kernel_sizes).eval()
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter)
    alone = torch.cat([model(padded([text])) for text in TEXTS])
    torch.testing.assert_close(model(padded(TEXTS)), alone, rtol=1e-4, atol=1e-4)


def test_it_learns_the_order_of_words():
    torch.manual_seed(0)
    model = TextCNN(10, 3, embedding_dim=16, num_filters=16)
    tokens, target = padded([[3, 4], [4, 3], []]), torch.arange(3)
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(100):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(tokens), target).backward()
        optimizer.step()
    assert model.eval()(tokens).argmax(1).tolist() == [0, 1, 2]
