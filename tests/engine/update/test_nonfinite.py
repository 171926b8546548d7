import re
from pathlib import Path

import pytest
import torch

import trainkit
from tests.fixtures.toy import Blobs, Net
from tests.support import assert_same_weights, rows, summary, toy_trainer, weights

SPOILED = ("data.train.nan_at=20", "data.shuffle=false")


def is_finite(source):
    return all(tensor.isfinite().all() for tensor in weights(source).values())


def test_a_stop_names_step_samples_and_layer_and_saves_the_last_good_state(cli, config):
    cli("train", config(), *SPOILED).assert_refused("step 3", "first (Linear)", "16, 17, 18, 19, 20", status=1)
    assert summary("run")["status"] == "failed"
    cli("train", "run.yaml", *SPOILED, "trainer.max_steps=2", "trainer.out=good")
    assert_same_weights("run/last.pt", "good/last.pt")


def test_skipping_counts_and_reports_and_can_be_turned_on_at_resume(cli, config):
    result = cli("train", config(), *SPOILED, "trainer.on_nonfinite=skip")
    assert result.status == 0 and "skipped 3 steps" in result.err and summary("run")["skipped_steps"] == 3
    assert is_finite("run/last.pt") and is_finite("run/best.pt")
    assert not re.search("nan|inf", result.out + Path("run/metrics.jsonl").read_text(), re.IGNORECASE)
    assert all(row["train/loss"] for row in rows("run"))
    cli("train", "run.yaml", *SPOILED, "trainer.out=stopped")
    cli("train", "run.yaml", *SPOILED, "trainer.out=stopped", "trainer.on_nonfinite=skip", "--resume")
    assert_same_weights("run/last.pt", "stopped/last.pt")


def test_skipping_has_a_limit():
    trainer = toy_trainer(loss=lambda output, target: output * torch.nan, on_nonfinite="skip", skip_limit=3)
    with pytest.raises(trainkit.RunError, match="skip_limit"):
        trainer.run()
    assert trainer.step == 3 and is_finite(trainer.model)


def test_a_finite_loss_with_a_non_finite_gradient_is_caught():
    trainer = toy_trainer(loss=lambda output, target: (output * 0).sqrt())
    with pytest.raises(trainkit.RunError, match=r"gradient is not finite at step 1: first in the gradient of last\."):
        trainer.run()
    assert is_finite(trainer.model)


def test_an_updaters_first_half_is_taken_back_when_its_second_fails():
    def twice(step):
        step.backward()
        step.apply()
        step.backward(loss=lambda batch: step.forward(batch) * torch.nan)

    trainer = toy_trainer(updater=twice, on_nonfinite="skip")
    trainer.run()
    torch.manual_seed(0)
    assert_same_weights(trainer.model, Net())
    assert not trainer.optimizers[0].state


def test_an_fp16_overflow_lowers_the_scale_and_is_no_failure():
    model = Net(norm=False)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9, fused=True)
    options = {"loss": lambda output, _: 50 * output.float().square(), "precision": "fp16", "device": "cpu"}
    before = model.last.weight.clone()
    trainer = toy_trainer(model, Blobs(), optimizer, epochs=4, **options)
    trainer.run()
    assert trainer.train_step.precision.scale < 65536 and trainer.train_step.num_skipped == 0
    assert is_finite(model) and not torch.equal(model.last.weight, before)
