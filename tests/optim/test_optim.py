import pytest
import torch
from torch import nn

import trainkit
from tests.support import TOY, assert_same_weights
from trainkit.registry import components


@pytest.mark.parametrize(
    ("name", "options", "rates"),
    [
        ("constant", {"warmup": "1 epoch"}, [0.5, 1, 1, 1, 1, 1]),
        ("linear", {"warmup": "2 steps"}, [0.5, 1, 1, 0.75, 0.5, 0.25]),
        ("cosine", {"warmup": "50%", "final_factor": 0.2}, [1 / 3, 2 / 3, 1, 1, 0.8, 0.4]),
        ("linear", {"warmup": "1 step", "until": "50%", "final_factor": 0.2}, [1, 1, 0.6, 0.2, 0.2, 0.2]),
        ("cosine", {"until": "1 epoch"}, [1, 0.5, 0, 0, 0, 0]),
        ("cosine_restarts", {"every": "3 steps"}, [1, 0.75, 0.25] * 2),
        ("step", {"every": "1 epoch", "gamma": 0.5}, [1, 1, 0.5, 0.5, 0.25, 0.25]),
        ("multi_step", {"milestones": ["1 step", "2 epochs"]}, [1, 0.1, 0.1, 0.1, 0.01, 0.01]),
        ("exponential", {"gamma": 0.25}, [0.5**n for n in range(6)]),
    ],
)
def test_schedules(name, options, rates):
    optimizer, used = torch.optim.SGD([nn.Parameter(torch.ones(1))], lr=1), []
    scheduler = trainkit.create("scheduler", name, optimizer, steps_per_epoch=2, total_steps=6, **options)
    for _ in rates:
        used.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    assert used == pytest.approx(rates)


NEEDED = {
    "cosine_restarts": {"every": "4 steps"},
    "step": {"every": "4 steps"},
    "multi_step": {"milestones": ["9 steps"]},
    "exponential": {"gamma": 0.5},
    "muon": {"params": ["first.weight", "last.weight"]},
    "muon_adamw": {"min_side": 4},
    "lbfgs": {"max_iter": 2, "lr": 0.1},
}
CASES = [(kind, name) for kind in ("optimizer", "scheduler") for name in components(kind) if name != "sparse_adam"]


@pytest.mark.parametrize(("kind", "name"), CASES)
def test_every_optimizer_and_scheduler_resumes_exactly_from_its_saved_config(cli, config, monkeypatch, kind, name):
    config(**{kind: {"type": name} | NEEDED.get(name, {})}, extensions=[f"{TOY}:signal_at"])
    assert cli("train", "run.yaml", "trainer.out=whole").status == 0
    monkeypatch.setenv("TOY_SIGNAL", "SIGTERM@7")
    assert cli("train", "run.yaml").status == 143
    assert "changed on resume" not in cli("train", "run", "--resume", "--trust-code").err
    assert_same_weights("run/last.pt", "whole/last.pt")


def test_muon_adamw_is_torchs_muon_for_a_flattened_kernel_and_adamw_for_the_rest():
    torch.manual_seed(0)
    ours = [nn.Parameter(torch.zeros(shape)) for shape in ((32, 8, 3, 3), (64, 32), (10, 32), (32,))]
    theirs = [nn.Parameter(weight.detach().flatten(min(1, weight.dim() - 1)).clone()) for weight in ours]
    rates = {"lr": 0.1, "weight_decay": 0.5}
    optimizers = [
        trainkit.create("optimizer", "muon_adamw", ours, **rates),
        torch.optim.Muon(theirs[:2], **rates, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(theirs[2:], **rates),
    ]
    for _ in range(3):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = torch.randn_like(one)
            other.grad = one.grad.view_as(other).clone()
        for optimizer in optimizers:
            optimizer.step()
    gaps = [(one.view_as(other) - other).norm() / other.norm() for one, other in zip(ours, theirs, strict=True)]
    assert max(gaps[:2]) < 0.03 and max(gaps[2:]) < 1e-5  # torch's Muon rounds to bfloat16


def test_sparse_gradients_are_checked_clipped_and_applied():
    model = nn.EmbeddingBag(5, 3, sparse=True)
    before, optimizer = model.weight.detach().clone(), trainkit.create("optimizer", "sparse_adam", model.parameters())
    data = [(torch.tensor([0, 1]), 2)] * 4
    trainkit.Trainer(model, optimizer, data, loss="cross_entropy", clip_grad_norm=1, device="cpu").run()
    assert (model.weight != before).any(1).tolist() == [True, True, False, False, False]


def test_optimizers_and_groups_pick_parameters_by_their_dimensions(cli, config):
    rest = {"type": "adamw", "groups": [{"ndim": [0, 1], "weight_decay": 0}]}
    config(optimizer=[rest, {"type": "muon", "ndim": 2, "params": "first"}])
    assert cli("train", "run.yaml").status == 0
    learner = torch.load("run/last.pt")["resume"]["learner"]
    vectors = ["first.bias", "norm.weight", "norm.bias", "last.bias"]
    assert learner["param_groups"] == {"0": [["last.weight"], vectors], "1": [["first.weight"]]}
    assert [group["weight_decay"] for group in learner["optimizers"]["0"]["param_groups"]] == [0.01, 0]
    assert cli("train", config(optimizer=["adamw", {"type": "muon", "ndim": 2}]), "--overwrite").status == 0
    assert torch.load("run/last.pt")["resume"]["learner"]["param_groups"]["0"] == [vectors]
    refused = cli("train", config(optimizer={"type": "sgd", "groups": [{"ndim": 3}]}), "--overwrite")
    refused.assert_refused("optimizer.groups.0.ndim", "they have 1, 2")
