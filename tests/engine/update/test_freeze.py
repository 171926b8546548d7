import pytest
import torch

from tests.fixtures import research
from tests.support import TOY, assert_same_run, rows, toy_trainer, weights

CODE = research.__file__
BY_MODEL, BY_TRAINER = "model.frozen=true", "trainer.freeze=body"
WAYS = {
    "until": ["trainer.freeze=[{params: body.*, until: 1 epoch}]"],
    "overlapping": ["trainer.freeze=[{params: body, until: 1 step}, {params: body.*, until: 34%}]"],
    "until, frozen by the model": [BY_MODEL, "trainer.freeze={params: body, until: 3 steps}"],
    "extension": [BY_TRAINER, f"extensions+={CODE}:unfreeze"],
    "frozen by the model": [BY_MODEL, f"extensions+={CODE}:unfreeze"],
    "into its group": [BY_MODEL, f"extensions+={CODE}:unfreeze", "optimizer.groups=[{params: body, lr: 0.003}]"],
    "added group": [BY_MODEL, f"extensions+={CODE}:add_group"],
    "one cycle": [BY_MODEL, f"extensions+={CODE}:add_group", "scheduler=one_cycle"],
    "set up by an extension": [BY_MODEL, f"extensions+={CODE}:Stages"],
}


@pytest.fixture
def train(cli, config, monkeypatch):
    config(**research.STAGED, scheduler="cosine", extensions=["ema", f"{TOY}:signal_at"])

    def run(out, *overrides, stop_at=None):
        with monkeypatch.context() as patch:
            patch.setenv("TOY_SIGNAL", f"SIGTERM@{stop_at or 99}")
            result = cli("train", "run.yaml", f"trainer.out={out}", *overrides, "--resume")
        assert result.status == (143 if stop_at else 0), result.err
        return weights(f"{out}/last.pt")

    return run


@pytest.mark.parametrize("way", WAYS)
def test_an_unfrozen_body_learns_and_a_resume_at_any_stage_changes_no_bit(train, way):
    whole = train("whole", *WAYS[way])
    bodies = [train("run", *WAYS[way], stop_at=step)["body.0.weight"] for step in (1, 3, 4)]
    assert torch.equal(bodies[0], bodies[1]) and (bodies[1] - bodies[2]).abs().max() > 1e-3
    train("run", *WAYS[way])
    assert_same_run("whole", "run")
    is_kept_in_eval_mode = "freeze=" in "".join(WAYS[way]) or way == "set up by an extension"
    assert whole["body.1.num_batches_tracked"] == (6 if is_kept_in_eval_mode else 9)


def test_an_added_group_follows_the_schedule_as_one_that_was_there_from_the_start(train):
    added, configured = (train(name[0], *WAYS[name]) for name in ("added group", "into its group"))
    torch.testing.assert_close(added, configured)
    assert rows("a")[-1]["lr/0.1"] == pytest.approx(0.3 * rows("a")[-1]["lr"])


def test_what_an_extension_froze_stays_frozen_after_a_resume(train):
    before, after = (train("run", f"extensions+={CODE}:freeze_late", stop_at=step) for step in (4, None))
    assert {name for name in before if not torch.equal(before[name], after[name])} == {"head.weight", "head.bias"}


def test_until_leaves_frozen_what_the_model_froze_beside_trainable_parameters():
    model = research.Staged()
    model.body[0].requires_grad_(False)
    toy_trainer(model, research.points(), freeze=[{"params": "body", "until": "1 step"}]).run()
    assert [parameter.requires_grad for parameter in model.body.parameters()] == [False, True, True]


def test_an_optimizer_of_the_users_that_lacks_what_is_unfrozen_gets_a_note(capsys):
    model = research.Staged(frozen=True)
    trainer = toy_trainer(model, research.points(), torch.optim.SGD(model.head.parameters()), epochs=2)
    trainer.extend(research.unfreeze)
    trainer.run()
    assert capsys.readouterr().err.count("no optimizer owns 3 unfrozen parameters") == 1


def test_going_back_to_before_a_group_was_added():
    model = research.Staged(frozen=True)
    optimizer = torch.optim.Adam(model.head.parameters())
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 0.9**step)
    trainer, batch = toy_trainer(model, optimizer=optimizer, scheduler=scheduler), research.points()[:8]
    trainer.extend(research.add_group)
    trainer.save_checkpoint("start.pt")
    ends = []
    for _ in range(2):
        trainer.restore_from_checkpoint("start.pt")
        for _ in range(5):
            trainer.train_minibatch(batch)
        ends.append(model.body[0].weight.clone())
    assert torch.equal(*ends) and len(optimizer.param_groups) == 2
