import copy
import warnings
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy

import trainkit
from tests.fixtures.toy import Blobs, Net
from tests.support import assert_same_weights, rows, summary, toy_trainer, weights


def batches(size=8):
    data = Blobs()
    return list(zip(data.points.split(size), data.targets.split(size), strict=True))


@pytest.mark.parametrize("fused", [None, False])
def test_it_ends_with_the_weights_of_a_plain_loop(fused):
    """Adam is fused unless told not to be."""
    model = Net()
    twin = copy.deepcopy(model)
    optimizer = torch.optim.AdamW(twin.parameters(), lr=0.02, fused=fused is None)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 4, 0.5)
    torch.manual_seed(5)
    for inputs, target in batches() * 3:
        optimizer.zero_grad()
        cross_entropy(twin(inputs), target).backward()
        nn.utils.clip_grad_norm_(twin.parameters(), 0.5)
        optimizer.step()
        scheduler.step()

    optimizer = torch.optim.AdamW(model.parameters(), lr=0.02, fused=fused)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 4, 0.5)
    options = {"epochs": 3, "shuffle": False, "seed": 5, "clip_grad_norm": 0.5, "device": "cpu"}
    toy_trainer(model, optimizer=optimizer, scheduler=scheduler, dev=Blobs(seed=1), **options).run()
    assert_same_weights(model, twin)


@pytest.mark.parametrize(
    ("limits", "steps"),
    [({}, 5), ({"epochs": 2}, 10), ({"max_steps": 12}, 12), ({"epochs": 2, "max_steps": 7}, 7)],
)
def test_it_stops_at_the_first_limit_and_without_out_writes_nothing(limits, steps):
    assert toy_trainer(**limits).run() == {"out": None, "steps": steps, "best": None, "test": None}
    assert not list(Path().iterdir())


def test_a_second_run_is_refused():
    trainer = toy_trainer()
    trainer.run()
    assert trainer.elapsed_time > 0
    with pytest.raises(RuntimeError, match="already run"):
        trainer.run()


def test_options_are_checked():
    with pytest.raises(trainkit.InputError, match=r"epoch: unknown option; did you mean epochs\?\nbatch_size: must be"):
        trainkit.Trainer(Net(), None, epoch=1, batch_size=0)
    with pytest.raises(trainkit.InputError, match="no dev data"):
        toy_trainer(validate=True)
    with pytest.raises(trainkit.InputError, match="not the model's"):
        toy_trainer(optimizer=torch.optim.SGD(Net().parameters()))


def test_modes_are_train_for_steps_and_eval_for_scores():
    model, seen = Net(), []
    model.register_forward_hook(lambda module, *_: seen.append((module.training, torch.is_grad_enabled())))
    toy_trainer(model.eval(), dev=Blobs(size=8), epochs=2).run()
    assert seen == [(False, False), *([(True, True)] * 5 + [(False, False)]) * 2]


def test_the_best_weights_are_kept_in_memory_without_a_folder():
    trainer = toy_trainer(dev=Blobs(seed=1), test=Blobs(seed=1), epochs=3, monitor={"key": "loss", "mode": "max"})
    result, last = trainer.run(), copy.deepcopy(weights(trainer.model))
    evaluator = trainkit.Evaluator(trainer.model, loss="cross_entropy", batch_size=8)
    assert evaluator.run(Blobs(seed=1))["metrics"]["loss"] < result["best"]["metrics"]["loss"]
    trainer.restore_best()
    assert evaluator.run(Blobs(seed=1)) == result["test"]
    assert not torch.equal(last["last.bias"], trainer.model.last.bias)


def test_a_line_shows_the_mean_over_the_samples_since_the_last_one():
    trainer, seen = toy_trainer(train=Blobs(size=20), print_every_step=3, out="run"), []
    trainer.extend(lambda t: seen.append(t.previous_minibatch_loss_average * t.previous_minibatch_sample_count))
    trainer.run()
    assert rows("run")[0]["train/loss"] == pytest.approx(sum(seen) / 20)


def test_reports_come_under_the_modules_path_in_training_and_on_dev():
    model = Net()
    model.first.register_forward_hook(lambda module, inputs, _: trainkit.report({"size": len(inputs[0])}, module))
    toy_trainer(model, dev=Blobs(size=10), metrics="accuracy", train_metrics=True, out="run").run()
    (row,) = rows("run")
    assert (row["train/first/size"], row["dev/first/size"]) == (8, (8 * 8 + 2 * 2) / 10)
    assert 0 <= row["train/accuracy"] <= 1


def test_a_users_writer_gets_the_records():
    class Writer(list):
        write = list.append

    writer = Writer()
    toy_trainer(writers=[writer], print_every_step=2, out="run").run()
    assert [{key: record[key] for key in record if key != "elapsed"} for record in writer] == rows("run")


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision_learns_and_keeps_float32_weights(precision):
    model, seen = Net(), set()
    model.last.register_forward_hook(lambda module, inputs, output: seen.add(output.dtype))
    result = toy_trainer(model, dev=Blobs(seed=1), metrics="accuracy", precision=precision, epochs=8).run()
    assert seen == {torch.bfloat16 if precision == "bf16" else torch.float16}
    assert result["best"]["metrics"]["accuracy"] > 0.6 and model.last.weight.dtype is torch.float32


def test_a_loss_in_float16_gets_a_warning(capsys):
    toy_trainer(loss=lambda output, target: output.half().square().mean()).run()
    assert capsys.readouterr().err.count("computed in float16") == 1


def test_a_compiled_model_is_saved_with_plain_keys(monkeypatch):
    compile_with = torch.compile
    monkeypatch.setattr(torch, "compile", lambda model, mode=None: compile_with(model, backend="eager"))
    toy_trainer(out="plain").run()
    torch.manual_seed(0)
    with warnings.catch_warnings(action="ignore"):
        toy_trainer(torch.compile(Net()), out="compiled").run()
    assert_same_weights("plain/last.pt", "compiled/last.pt")


def test_lazy_layers_get_the_same_weights_with_and_without_dev():
    models = [nn.LazyLinear(3), nn.LazyLinear(3)]
    toy_trainer(models[0]).run()
    toy_trainer(models[1], dev=Blobs(seed=1)).run()
    assert_same_weights(*models)


class TestDrivenByHand:
    def test_it_takes_the_same_steps_as_run(self):
        ran = toy_trainer(shuffle=False)
        ran.run()
        trainer = toy_trainer()
        for batch in batches():
            trainer.train_minibatch(batch)
        assert_same_weights(trainer.model, ran.model)
        assert (trainer.total_number_of_samples_seen, trainer.previous_minibatch_sample_count) == (40, 8)

    @pytest.mark.parametrize("micro_batch_size", [None, 3])
    def test_it_gives_outputs_and_averages(self, micro_batch_size):
        trainer = toy_trainer(Net(dropout=0, norm=False), metrics="accuracy", micro_batch_size=micro_batch_size)
        inputs, target = batches()[0]
        expected = {"output": trainer.model(inputs), "first": trainer.model.first(inputs)}
        with pytest.raises(trainkit.InputError, match="did you mean first"):
            trainer.train_minibatch((inputs, target), outputs="frist")
        torch.testing.assert_close(trainer.train_minibatch((inputs, target), outputs=list(expected)), expected)
        output = expected["output"].detach()
        assert trainer.previous_minibatch_loss_average == pytest.approx(float(cross_entropy(output, target)))
        assert trainer.previous_minibatch_evaluation_average == (output.argmax(1) == target).sum() / 8

    def test_summaries_weigh_by_samples_and_start_anew(self):
        trainer = toy_trainer(metrics="accuracy", out="run")
        losses = []
        for batch in batches(30):
            trainer.train_minibatch(batch)
            losses.append(trainer.previous_minibatch_loss_average)
        assert trainer.summarize_training_progress()["loss"] == pytest.approx((3 * losses[0] + losses[1]) / 4)
        assert trainer.summarize_training_progress() == {}
        for batch in batches(30):
            trainer.test_minibatch(batch)
        whole = trainkit.Evaluator(trainer.model, loss="cross_entropy", metrics="accuracy").run(Blobs())["metrics"]
        assert trainer.summarize_test_progress() == pytest.approx(whole)
        trainer.close()
        assert rows("run")[-1]["test/accuracy"] == whole["accuracy"] and summary("run")["status"] == "finished"

    def test_a_checkpoint_brings_back_everything(self):
        first = toy_trainer()
        first.train_minibatch(batches()[0])
        first.save_checkpoint("saved.pt")
        first.train_minibatch(batches()[1])
        expected = copy.deepcopy(weights(first.model))
        for trainer in (toy_trainer(Net()), first):
            trainer.restore_from_checkpoint("saved.pt")
            trainer.train_minibatch(batches()[1])
            assert_same_weights(trainer.model, expected)
            assert trainer.total_number_of_samples_seen == 16
