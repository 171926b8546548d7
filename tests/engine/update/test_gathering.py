import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

import trainkit
from tests.support import assert_same_weights, toy_trainer

DATA = torch.randn(16, 4, generator=torch.Generator().manual_seed(0))


class Towers(nn.Module):
    gather_batch = True

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.tower = nn.Sequential(nn.Linear(2, 8), nn.BatchNorm1d(8), nn.Dropout(0.5), nn.Linear(8, 3))
        self.scale, self.bias = nn.Parameter(torch.tensor(2.0)), nn.Parameter(torch.randn(3))

    def forward(self, inputs):
        return {"left": self.tower(inputs[:, :2]), "right": self.tower(inputs[:, 2:]), "scale": self.scale.exp()}

    def loss(self, output, target):
        scores = (output["left"] + self.bias) @ output["right"].T * output["scale"]
        return cross_entropy(scores + torch.rand_like(scores), torch.arange(len(scores)))


def train(model, **options):
    toy_trainer(model, DATA, torch.optim.SGD(model.parameters(), 0.01), shuffle=False, device="cpu", **options).run()


def test_the_second_pass_draws_the_same_dropout_and_moves_no_statistics():
    train(model := Towers(), micro_batch_size=4)
    plain = Towers()
    optimizer = torch.optim.SGD(plain.parameters(), 0.01)
    torch.manual_seed(0)
    for batch in DATA.split(8):
        outputs = [plain(part) for part in batch.split(4)]
        optimizer.zero_grad()
        joined = {key: torch.cat([output[key] for output in outputs]) for key in ("left", "right")}
        plain.loss(outputs[0] | joined, None).backward()
        optimizer.step()
    assert_same_weights(model, plain, 1e-6)


def test_an_output_without_rows_for_the_samples_is_refused():
    model = Towers()
    model.register_forward_hook(lambda module, inputs, output: output | {"bias": module.bias})
    with pytest.raises(trainkit.InputError, match=r"parts of 4, 4 samples gave \(3,\), \(3,\)"):
        train(model, micro_batch_size=4)


def test_info_nce_in_one_direction_on_dot_products():
    loss = trainkit.create("loss", "info_nce", temperature=0.5, symmetric=False, normalize=False)
    queries, keys = DATA.split(8)
    expected = cross_entropy(2 * queries @ keys.T, torch.arange(8), reduction="none")
    torch.testing.assert_close(loss({"queries": queries, "keys": keys}, None), expected)
    with pytest.raises(trainkit.InputError, match="two embeddings"):
        loss(queries, None)
