"""What several processes compute. Each group of processes is started once, for all of its runs."""

import contextlib
import functools
from pathlib import Path

import pytest
import torch
import yaml

import trainkit
from tests.fixtures import research
from tests.fixtures.parallel import run_all
from tests.support import ROOT, TOY, assert_same_run, assert_same_weights, rows, summary, toy_config
from trainkit.workflows.processes import on_processes

CODE = ROOT / "tests" / "fixtures" / "parallel.py"
TAGGER = {
    "data": {
        "type": "dataset",
        "train": {"type": f"{CODE}:Sentences"},
        "dev": {"type": f"{CODE}:Sentences", "size": 7, "seed": 1},
        "test": {"type": f"{CODE}:Sentences", "size": 1, "seed": 2},
        "collate": f"{CODE}:pad",
        "batch_size": 7,  # the last has two samples
        "eval_batch_size": 2,
    },
    "model": {"type": f"{CODE}:Tagger"},
    "loss": {"type": "cross_entropy", "class_dim": 1},
    "optimizer": {"type": "adamw", "lr": 0.01, "weight_decay": 0.1},
    "metrics": [{"type": f"{CODE}:Order"}],
    "trainer": {"epochs": 2, "clip_grad_norm": 0.5, "print_every_step": 2, "monitor": "loss", "train_metrics": True},
    "extensions": [{"type": f"{CODE}:mishap"}],
}
FSDP = ["trainer.strategy=fsdp", "trainer.blocks=layers.*"]
SHARDED = [*FSDP, "trainer.sharded_checkpoints=true", "trainer.checkpoint_every=2 steps"]
WITNESS = [*SHARDED, f"model.type={CODE}:Witness", "trainer.max_steps=1"]
DROPOUT = ["model.dropout=0.3", "extensions+={type: ema}"]
VARIANTS = {
    "plain": [],
    "micro": ["trainer.micro_batch_size=1"],
    "terms": ["loss=[{type: cross_entropy, class_dim: 1}, {type: nll, class_dim: 1, weight: 0.01, ignore_index: -100}]",
              "trainer.micro_batch_size=2"],
    "optimizers": ["optimizer=[{type: sgd, lr: 0.1, momentum: 0.9, params: layers}, {type: adagrad, eps: 0.001}]",
                   "trainer.freeze=head.bias"],
    "extensions": ["extensions=[ema, {type: keep_checkpoints, last: 1, best: 1}]",
                   "extensions+={type: layer_stats, trigger: 2 steps}"],
    "stream": [f"data.train={{type: {CODE}:Stream}}"],
    "staged": ["trainer.freeze=[{params: layers.0, until: 3 steps}, {params: [rare, scale], until: 1 epoch}]"],
    "loader": [f"data.train={{type: {CODE}:uneven_loader}}", "~data.batch_size", "trainer.micro_batch_size=3"],
    "recomputed": ["trainer.activation_checkpointing=true"],
}  # fmt: skip
LBFGS = ["optimizer={type: lbfgs, max_iter: 2, lr: 0.1}", "trainer.epochs=1"]
GAN = [str(ROOT / "configs" / "examples" / "gan.yaml"), ["trainer.max_steps=4", f"extensions+={{type: {CODE}:mishap}}"]]
# The last batch has three samples, which leaves a process without any.
TOWERS = ["data.train={type: " + f"{CODE}:pairs}}", "~data.dev", "optimizer={type: sgd, lr: 0.1}", "trainer.epochs=1"]
TOWERS += ["data.batch_size=8", "trainer.micro_batch_size=3", f"extensions={CODE}:mishap"]


def once(*overrides, mishap=None, config="tagger.yaml"):
    return [(config, list(overrides), mishap)]


def stopped(*overrides, config="tagger.yaml"):
    """The second process alone gets a signal, in the middle of an epoch."""
    return once(*overrides, mishap="SIGTERM@1@7", config=config)


def jobs(count):
    found = {f"{name}.{count}": once(*overrides) for name, overrides in (VARIANTS | {"lbfgs": LBFGS}).items()}
    towers = {"config": str(ROOT / "configs/examples/two_towers.yaml")}
    found |= {f"towers.{count}": once(*TOWERS, **towers), f"carried.{count}": once(config="carried.yaml")}
    if count == 2:
        found |= {"towers.fsdp": once(*TOWERS, "trainer.strategy=fsdp", **towers)}
        found |= {"carried.fsdp": once("trainer.strategy=fsdp", config="carried.yaml")}
        toy = {"config": "toy.yaml"}
        found |= {f"{name}.fsdp": once(*overrides, *FSDP) for name, overrides in VARIANTS.items()}
        found |= {f"{name}.shards": once(*VARIANTS[name], *SHARDED) for name in ("optimizers", "extensions", "staged")}
        resumed = [
            ("ddp", DROPOUT, {}),
            ("fsdp", DROPOUT + FSDP, {}),
            ("shards", DROPOUT + SHARDED, {}),
            ("toy", [], toy),
        ]
        resumed += [(name, [], {"config": f"{name}.yaml"}) for name in ("carried", "unfrozen")]
        for name, overrides, where in resumed:
            found[f"whole.{name}"] = once(*overrides, **where)
            found[f"resumed.{name}"] = stopped(*overrides, **where) + once(*overrides, **where)
        found |= {
            "whole.gan": [(*GAN, None)],
            "resumed.gan": [(*GAN, "SIGTERM@1@2"), (*GAN, None)],
            "to_fsdp": stopped() + once(*FSDP),
            "to_three": stopped(*FSDP),
            "to_one": stopped(*FSDP),
            "to_shards": stopped() + once(*SHARDED),
            "shards_to_ddp": stopped(*SHARDED) + once(),
            "shards_to_three": stopped(*SHARDED),
            "shards_to_one": stopped(*SHARDED),
            "hollow": once(*WITNESS),
            "whole_model": once(*WITNESS, "model.reads_weights=true"),
            "stop": once(mishap="stop@1@3"),
            "clock": once("trainer.validate_every=0.01 seconds", "trainer.max_time=0.3 seconds", "trainer.epochs=9999"),
            "nan": once("data.train.nan_at=14", "data.shuffle=false", **toy),
            "nan.fsdp": once("data.train.nan_at=14", "data.shuffle=false", "trainer.strategy=fsdp", **toy),
            "skip": once("data.train.nan_at=14", "trainer.on_nonfinite=skip", **toy),
            "refused.lbfgs": once(*LBFGS, *FSDP),
            "refused.gan": [(GAN[0], ["trainer.strategy=fsdp"], None)],
            "refused.sum": once("loss={type: torch.nn:CrossEntropyLoss, reduction: sum}"),
        }  # fmt: skip
    if count == 1:
        found |= {"to_one": once(), "shards_to_one": once(*SHARDED)}
    return found | ({"to_three": once(), "shards_to_three": once(*SHARDED)} if count == 3 else {})


@pytest.fixture(scope="module")
def _runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs")
    toy = toy_config() | {"extensions": TAGGER["extensions"]}
    toy["data"] |= {"train": {"type": f"{TOY}:Blobs", "augment": True, "size": 42}, "workers": 1}
    carried = research.RECURRENT | {"extensions": TAGGER["extensions"]}
    unfrozen = research.STAGED | {"model": research.STAGED["model"] | {"frozen": True}, "scheduler": "cosine"}
    unfrozen["extensions"] = [*TAGGER["extensions"], "ema", f"{research.__file__}:add_group"]
    for name, config in {"tagger": TAGGER, "toy": toy, "carried": carried, "unfrozen": unfrozen}.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump(config))

    @functools.cache
    def run():
        results = {}
        with contextlib.chdir(folder):
            for count in (2, 3, 1):
                results |= on_processes(count, functools.partial(run_all, jobs(count)))
        return results

    return folder, functools.cache(lambda: _caught(run))


def _caught(function):
    try:
        return function()
    except BaseException as error:  # so that the next test does not start them all again
        return error


@pytest.fixture
def runs(_runs, monkeypatch):
    folder, results = _runs
    if isinstance(results(), BaseException):
        raise results()
    monkeypatch.chdir(folder)
    return results()


def assert_close_runs(first, second):
    assert summary(second)["status"] == "finished"
    for name in ("last.pt", "best.pt"):
        assert_same_weights(Path(first, name), Path(second, name), 1e-5)
    for one, other in zip(rows(first), rows(second), strict=True):
        assert other == pytest.approx(one, abs=1e-5, rel=1e-5)
    for key, scores in summary(first)["test"].items():
        assert summary(second)["test"][key] == pytest.approx(scores, abs=1e-5)


@pytest.mark.parametrize("processes", ["2", "3", "fsdp"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_the_result_is_that_of_one_process(runs, variant, processes):
    assert not isinstance(runs[f"{variant}.{processes}"], BaseException), runs[f"{variant}.{processes}"]
    assert_close_runs(f"{variant}.1", f"{variant}.{processes}")
    assert summary(f"{variant}.{processes}")["hardware"]["processes"] == (3 if processes == "3" else 2)


@pytest.mark.parametrize("processes", ["2", "3", "fsdp"])
@pytest.mark.parametrize("name", ["towers", "carried"])
def test_a_gathered_loss_and_carried_state_give_the_result_of_one_process(runs, name, processes):
    assert_same_weights(f"{name}.1/last.pt", f"{name}.{processes}/last.pt", 1e-5)
    assert rows(f"{name}.{processes}")[-1] == pytest.approx(rows(f"{name}.1")[-1], rel=1e-5)


def test_an_optimizer_with_a_closure_sees_the_whole_batch(runs):
    assert_same_weights("lbfgs.1/last.pt", "lbfgs.3/last.pt", 1e-4)


@pytest.mark.parametrize("name", ["ddp", "fsdp", "shards", "toy", "gan", "carried", "unfrozen"])
def test_a_signal_to_one_process_saves_and_the_resume_is_exact(runs, name):
    assert "resuming from step" in Path(f"resumed.{name}/train.log").read_text()
    assert_same_weights(f"whole.{name}/last.pt", f"resumed.{name}/last.pt")
    if name != "gan":
        assert_same_run(f"whole.{name}", f"resumed.{name}")


def test_each_process_draws_its_own_dropout(runs):
    state = torch.load("whole.ddp/last.pt", weights_only=True)["resume"]
    assert not torch.equal(state["random"]["torch"]["cpu"], state["other_processes"][0]["random"]["torch"]["cpu"])


@pytest.mark.parametrize(
    "name", ["to_fsdp", "to_three", "to_one", "to_shards", "shards_to_ddp", "shards_to_three", "shards_to_one"]
)
def test_another_number_or_strategy_goes_on_at_the_same_place(runs, name):
    assert "resuming from step 7" in Path(name, "train.log").read_text()
    assert_close_runs("plain.1", name)


@pytest.mark.parametrize("variant", ["optimizers", "extensions", "staged"])
def test_shards_change_no_bit_and_only_those_in_use_are_kept(runs, variant):
    assert_same_run(f"{variant}.fsdp", run := Path(f"{variant}.shards"))
    assert [torch.load(run / name, weights_only=True)["format"] for name in ("best.pt", "last.pt")] == [1, 2]
    for parent, count in ((run, 2), (run / "checkpoints", int(variant == "extensions"))):
        files = sorted(path.name for path in parent.glob("shards/*/*"))
        assert files == ["0.safetensors"] * count + ["1.safetensors"] * count


def test_only_the_first_process_builds_the_weights_unless_the_constructor_reads_them(runs):
    seen = {name: [Path(f"built.{name}.{rank}").read_text().split() for rank in (0, 1)] for name in (False, True)}
    assert [device for device, _ in seen[False]] == ["cpu", "meta"] and seen[True][0] == seen[True][1]
    assert seen[False][0][1] == seen[False][1][1]  # a tensor drawn at random, which is no parameter or buffer
    assert "every process builds the whole model" in Path("whole_model/train.log").read_text()
    assert_same_weights("hollow/last.pt", "whole_model/last.pt")


def test_a_checkpoint_of_fsdp_opens_in_one_process(runs):
    scores = trainkit.load("plain.fsdp", trust_code=True).evaluate()
    assert scores["samples"] == 7 and scores["metrics"] == pytest.approx(runs["plain.fsdp"]["best"]["metrics"])
    kept = [sorted(path.name for path in Path(f"extensions.{n}/checkpoints").iterdir()) for n in (1, "fsdp")]
    assert kept[0] == kept[1] != []


def test_decisions_are_taken_together(runs):
    assert runs["stop"]["steps"] == 3 and summary("stop")["stop_reason"] == "one process asked"
    assert summary("clock")["status"] == "interrupted" and "dev/loss" in rows("clock")[-1] | rows("clock")[0]
    assert summary("skip")["status"] == "finished" and summary("skip")["skipped_steps"] == 3


@pytest.mark.parametrize("name", ["nan", "nan.fsdp"])
def test_a_nan_in_the_second_share_is_named_and_the_state_before_it_saved(runs, name):
    assert "step 2" in str(runs[name]) and "first (Linear); the batch's inputs hold NaN" in str(runs[name])
    assert torch.load(f"{name}/last.pt", weights_only=True)["step"] == 1 and summary(name)["status"] == "failed"


@pytest.mark.parametrize(
    ("name", "words"),
    [("lbfgs", "fsdp does not work with lbfgs"), ("gan", "with a custom updater"), ("sum", "trainer.processes")],
)
def test_what_cannot_work_is_refused_by_name(runs, name, words):
    assert isinstance(runs[f"refused.{name}"], trainkit.InputError) and words in str(runs[f"refused.{name}"])
    assert not Path(f"refused.{name}").exists()
