import pytest
import torch
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader

import trainkit
from tests.fixtures import research
from tests.support import assert_same_weights, rows, toy_trainer

OF_DATA = ("small_split", "duplicates", "overlap", "conflicting_labels")


@pytest.fixture
def train(cli, config):
    config(**research.RECURRENT, metrics=...)
    return lambda out, *overrides: cli("train", "run.yaml", f"trainer.out={out}", *overrides, "--resume")


def test_validating_resuming_and_micro_batches_change_nothing(train):
    assert "state_dict" not in train("whole").err
    train("often", "trainer.validate_every=2 steps")
    train("resumed", "trainer.max_steps=3")
    train("resumed", "trainer.micro_batch_size=2").assert_refused("trainer.micro_batch_size", "carried state")
    train("resumed")
    train("split", "trainer.micro_batch_size=3")
    for name, tolerance in {"often": 0, "resumed": 0, "split": 1e-6}.items():
        assert_same_weights("whole/last.pt", f"{name}/last.pt", tolerance)
        assert rows(name)[-1]["dev/loss"] == pytest.approx(rows("whole")[-1]["dev/loss"])


def test_predictions_go_on_from_batch_to_batch_as_the_scores_do(train):
    train("run")
    trained = trainkit.load("run/last.pt", trust_code=True)
    for _ in range(2):
        found = list(trained.predict_file(split="dev"))
        scores, targets = (torch.tensor([row[key] for row in found]) for key in ("prediction", "target"))
        assert cross_entropy(scores, targets).item() == pytest.approx(rows("run")[-1]["dev/loss"], rel=1e-5)


def test_check_and_train_name_state_that_is_not_declared(cli, train):
    assert 'set carry_across_batches = ["hidden"] on Recurrent' in train("loose", "model.declared=false").err
    for declared, expected in {"false": ["carried_state"], "true": []}.items():
        findings = cli("check", "run.yaml", f"model.declared={declared}", "--json").json["findings"]
        of_model = [one for one in findings if one["code"] not in OF_DATA]
        assert [one["code"] for one in of_model] == expected and all("hidden" in one["message"] for one in of_model)


def test_what_cannot_carry_state_says_so(cli, train):
    train("run", "trainer.activation_checkpointing=true").assert_refused("carry_across_batches")
    assert "set data.shuffle to false" in train("run", "data.shuffle=true").err
    cli("diagnose", "run.yaml").assert_refused("carries state")
    cli("export", "run", "--format=onnx", "--output=graph.onnx", "--trust-code").assert_refused("carries `hidden`")
    model = research.Recurrent()
    model.carry_across_batches = ["hiden"]
    with pytest.raises(trainkit.InputError, match="'hiden', which is no plain attribute"):
        toy_trainer(model)


def test_a_batch_sampler_is_not_taken_for_a_shuffle(capsys):
    loader = DataLoader(research.lanes(2), batch_sampler=[[0, 1, 2, 3], [4, 5, 6, 7]])
    model = research.Recurrent()
    trainkit.Trainer(model, torch.optim.SGD(model.parameters()), loader, loss="cross_entropy").run()
    assert "shuffle" not in capsys.readouterr().err


def test_batches_scored_by_hand_follow_each_other():
    evaluator, data = trainkit.Evaluator(research.Recurrent(), loss="cross_entropy", batch_size=4), research.lanes(3)
    for inputs, target in DataLoader(data, 4):
        evaluator.test_minibatch((tuple(inputs), target))
    assert evaluator.summarize_test_progress() == pytest.approx(evaluator.run(data)["metrics"])


def test_a_short_batch_and_the_one_after_a_skipped_step_start_afresh():
    class Sum(torch.nn.Linear):
        carry_across_batches, seen = ("total",), []

        def forward(self, inputs):
            self.total = inputs if self.total is None else self.total + inputs
            self.seen.append(self.total[0].item())
            return super().forward(self.total)

    model = Sum(1, 1)
    model.total = None
    data = [(torch.tensor([value]), torch.zeros(1)) for value in [1.0] * 6 + [torch.inf] * 3 + [1.0] * 8]
    toy_trainer(model, data, loss="mse", batch_size=3, shuffle=False, on_nonfinite="skip").run()
    assert [total for total in model.seen if total != torch.inf] == [1, 2, 1, 2, 1]
