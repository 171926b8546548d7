import copy

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import TensorDataset

import trainkit
from tests.fixtures.toy import Blobs, Net
from tests.support import assert_same_weights, rows, toy_trainer

WEIGHTS = torch.tensor([0.2, 1.0, 3.0])


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(9, 3)

    def forward(self, **kwargs):
        return self.embedding(kwargs["tokens"])  # (batch, time, tags)


def sequences(*lengths):
    generator = torch.Generator().manual_seed(1)
    return [(torch.randint(9, (n,), generator=generator), torch.randint(3, (n,), generator=generator)) for n in lengths]


def pad(samples):
    tokens, tags = zip(*samples, strict=True)
    return {"tokens": pad_sequence(tokens, True)}, pad_sequence(tags, True, -100)


def by_tokens(output, target, **options):
    return cross_entropy(output.transpose(1, 2), target, **options)


def two_terms(output, target):
    return {"tags": (by_tokens(output, target, reduction="sum"), (target >= 0).sum()), "first": output[:, 0].square()}


# Each loss as trainkit gets it, and as plain torch computes it for a whole batch.
LOSSES = {
    "tokens": (lambda: trainkit.create("loss", "cross_entropy", class_dim=-1), by_tokens),
    "class weights": (
        lambda: trainkit.create("loss", "cross_entropy", weight=WEIGHTS.tolist(), label_smoothing=0.1, class_dim=-1),
        lambda output, target: by_tokens(output, target, weight=WEIGHTS, label_smoothing=0.1),
    ),
    "total and count": (lambda: lambda output, target: two_terms(output, target)["tags"], by_tokens),
    "several terms": (
        lambda: two_terms,
        lambda output, target: by_tokens(output, target) + output[:, 0].square().mean(),
    ),
}


@pytest.mark.parametrize("micro_batch_size", [None, 1, 3])
@pytest.mark.parametrize("name", LOSSES)
def test_micro_batches_give_the_whole_batchs_update_also_for_a_short_last_one(name, micro_batch_size):
    data, model = sequences(2, 12, 3, 9, 5, 1), Tagger()
    twin = copy.deepcopy(model)
    optimizer = torch.optim.SGD(twin.parameters(), lr=1)
    for inputs, target in (pad(data[:4]), pad(data[4:])):
        optimizer.zero_grad()
        LOSSES[name][1](twin(**inputs), target).backward()
        optimizer.step()
    options = {"batch_size": 4, "shuffle": False, "collate": pad, "micro_batch_size": micro_batch_size}
    toy_trainer(model, data, torch.optim.SGD(model.parameters(), lr=1), loss=LOSSES[name][0](), **options).run()
    assert_same_weights(model, twin, 1e-5)


@pytest.mark.parametrize("batch_size", [1, 3, 7, 10])
@pytest.mark.parametrize("name", LOSSES)
def test_scores_do_not_depend_on_the_batch_size(name, batch_size):
    data, model = sequences(2, 12, 3, 9, 5, 1, 4, 4, 7, 3), Tagger()
    inputs, target = pad(data)
    output, metric = model(**inputs).detach(), trainkit.create("metric", "accuracy", class_dim=-1)
    evaluator = trainkit.Evaluator(model, loss=LOSSES[name][0](), metrics=metric, batch_size=batch_size, collate=pad)
    scores = evaluator.run(data)["metrics"]
    assert scores["loss"] == pytest.approx(float(LOSSES[name][1](output, target)), abs=1e-6)
    assert scores["accuracy"] == int((output.argmax(2) == target).sum()) / 50


@pytest.mark.parametrize("loss", [nn.CrossEntropyLoss(WEIGHTS), cross_entropy, nn.CrossEntropyLoss(ignore_index=1)])
def test_torchs_own_losses_get_their_true_denominator(loss):
    model, data = Net().eval(), Blobs(size=10)
    expected = float(loss(model(data.points), data.targets).detach())
    assert trainkit.Evaluator(model, loss=loss, batch_size=3).run(data)["metrics"]["loss"] == pytest.approx(expected)


def test_a_batch_whose_targets_are_all_ignored_has_weight_zero():
    data, model = Blobs(size=16), Net(dropout=0, norm=False)
    data.targets[:8] = -100
    expected = float(cross_entropy(model(data.points), data.targets).detach())
    toy_trainer(model, data, shuffle=False, out="run").run()
    assert rows("run")[0]["train/loss"] == pytest.approx(expected)


def test_batch_norm_trains_on_33_samples_in_batches_of_32_and_all_are_scored():
    trainer = toy_trainer(train=Blobs(size=33), test=Blobs(size=33), batch_size=32)
    result = trainer.run()
    assert (result["steps"], trainer.total_number_of_samples_seen, result["test"]["samples"]) == (1, 33, 33)


def test_a_column_against_a_row_is_never_broadcast():
    model, data = nn.Linear(2, 1), TensorDataset(torch.randn(6, 2), torch.randn(6))
    expected = float(mse_loss(model(data.tensors[0])[:, 0], data.tensors[1]).detach())
    for loss in ("mse", nn.MSELoss(), mse_loss):
        scores = trainkit.Evaluator(model, loss=loss, metrics="rmse").run(data)["metrics"]
        assert scores == pytest.approx({"loss": expected, "rmse": expected**0.5})
    with pytest.raises(trainkit.InputError, match=r"\(6, 1\) and the target \(6,\).*broadcast"):
        trainkit.Evaluator(model, loss=lambda output, target: (output - target).abs().mean()).run(data)


def test_a_scalar_loss_gets_a_note_under_micro_batches_and_a_coupled_one_is_refused(capsys):
    def contrastive(output, target):
        return output.square().mean()

    toy_trainer(loss=contrastive, micro_batch_size=4).run()
    assert capsys.readouterr().err.count("taken as a mean over the samples") == 1
    contrastive.batch_coupled = True
    with pytest.raises(trainkit.InputError, match="cannot be split"):
        toy_trainer(loss=contrastive, micro_batch_size=4)


def test_running_out_of_memory_names_the_option():
    model = Net()
    model.register_forward_hook(lambda *_: torch.empty(2**46))
    with pytest.raises(trainkit.RunError, match=r"trainer\.micro_batch_size=4"):
        toy_trainer(model).run()


def test_a_losss_own_parameters_are_trained_and_saved(cli, config, tmp_path):
    (tmp_path / "my.py").write_text(
        "import torch\nclass Scaled(torch.nn.Module):\n"
        "    def __init__(self):\n        super().__init__()\n        self.scale = torch.nn.Parameter(torch.ones(()))\n"
        "    def forward(self, output, target):\n"
        "        return torch.nn.functional.cross_entropy(output * self.scale, target, reduction='none')\n"
    )
    best = cli("train", config(loss="./my.py:Scaled"), "--json").json["best"]
    assert torch.load("run/best.pt")["loss"]["scaled"]["scale"] != 1
    assert cli("eval", "run", "--trust-code", "--json").json["metrics"] == best["metrics"]


def test_a_models_own_loss_and_a_configured_one_are_an_error_together():
    model = Net()
    model.loss = cross_entropy
    with pytest.raises(trainkit.InputError, match="remove one of the two"):
        toy_trainer(model, loss="mse")


def test_lbfgs_gets_its_closure():
    model, data = Net(dropout=0, norm=False), Blobs(size=16)
    twin = copy.deepcopy(model)
    optimizer = torch.optim.LBFGS(twin.parameters(), max_iter=5)

    def closure():
        optimizer.zero_grad()
        loss = cross_entropy(twin(data.points), data.targets)
        loss.backward()
        return loss

    optimizer.step(closure)
    toy_trainer(model, data, torch.optim.LBFGS(model.parameters(), max_iter=5), batch_size=16, shuffle=False).run()
    assert_same_weights(model, twin, 1e-4)
