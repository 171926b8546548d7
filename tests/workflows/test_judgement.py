import random
import statistics
from pathlib import Path

import pytest
from scipy import stats

from tests.workflows.test_cv import write_table
from trainkit.noise import margin_over_samples, margin_over_seeds, student
from trainkit.workflows.comparison.candidates import candidates_of
from trainkit.workflows.comparison.judgement import judge
from trainkit.workflows.comparison.runs import Run


def run(name, score, key="accuracy", dev="one", status="finished", seed=0, **config):
    summary = {
        "status": status,
        "monitor": {"key": key, "mode": "min" if key == "loss" else "max"},
        "best": {"step": 1, "metrics": {key: score}},
        "fingerprints": {"dev": dev},
    }
    return Run(Path(f"{name}{seed or ''}"), status, summary, {"seed": seed, "model": name, **config})


def names(*runs):
    judgement = judge(candidates_of(runs))
    return [[it.name for it in ranking.candidates] for ranking in judgement.rankings], "\n".join(judgement.warnings)


def test_each_data_set_has_its_own_best_and_all_are_named():
    rankings, warnings = names(run("a", 0.5), run("b", 0.9, dev="two"), run("c", 0.7), run("d", 0.1, dev="three"))
    assert rankings == [["c", "a"], ["b"], ["d"]] and "a, b and d were scored on different dev data" in warnings


def test_different_losses_compare_only_by_a_metric():
    rankings, warnings = names(run("a", 2.0, "loss", loss={"type": "mse"}), run("b", 1.0, "loss", loss={"type": "l1"}))
    assert rankings == [["a"], ["b"]] and "a and b monitor different losses" in warnings
    assert names(run("a", 0.1, loss={"type": "mse"}), run("b", 0.2, loss={"type": "l1"})) == ([["b", "a"]], "")
    assert names(run("a", 0.1), run("b", 0.2, "auroc"))[0] == [["a"], ["b"]]


def test_no_run_is_left_out_without_a_word():
    rankings, warnings = names(run("a", 0.7), run("b", 0.9, status="interrupted"), run("c", 1, status="failed"))
    assert rankings == [["b", "a"]]
    assert warnings == "unfinished, and ranked by the best score so far: b\nnot ranked, with a failed run: c"


@pytest.mark.parametrize(("gap", "is_noise"), [(0.01, True), (0.2, False)])
def test_a_lead_is_held_against_the_seeds(gap, is_noise):
    runs = [run(name, at + seed / 50, seed=seed) for name, at in (("a", 0.5), ("b", 0.5 + gap)) for seed in (1, 2, 3)]
    assert judge(candidates_of(runs)).rankings[0].lead.is_noise is is_noise
    assert judge(candidates_of(runs[::3])).rankings[0].lead.is_noise is None


def test_margins_agree_with_scipy():
    generator = random.Random(0)
    first, second = ([generator.random() for _ in range(size)] for size in (6, 6))
    assert [student(n) for n in range(1, 40)] == pytest.approx(stats.t.ppf(0.975, range(1, 40)), rel=1e-3)
    low, high = stats.ttest_ind(first, second[:3]).confidence_interval()
    assert margin_over_seeds(first, second[:3]) == pytest.approx((high - low) / 2, rel=1e-3)
    left_out = [[statistics.mean(it[:n] + it[n + 1 :]) for n in range(6)] for it in (first, second)]
    low, high = stats.ttest_rel(first, second).confidence_interval()
    assert margin_over_samples(*left_out) == pytest.approx((high - low) / 2, rel=1e-3)


def test_one_seed_each_is_held_against_the_dev_samples(cli):
    config = write_table(200, dev=0.4)
    for name, rate in {"good": 0.03, "alike": 0.0301, "untrained": 1e-9}.items():
        cli("train", config, f"optimizer.lr={rate}", f"trainer.out={name}")
    leads = [cli("compare", "good", other, "--json").json["rankings"][0]["lead"] for other in ("alike", "untrained")]
    assert [lead["within_noise"] for lead in leads] == [True, False]
    assert "beyond the noise of the dev samples" in cli("compare", "untrained", "good").out


def test_cross_validations_compare_fold_by_fold(cli):
    config = write_table(120)
    results = [
        cli("cv", config, "--folds", 3, f"optimizer.lr={lr}", f"trainer.out={lr}", "--json") for lr in (0.0, 0.03)
    ]
    assert [result.json["lead"]["within_noise"] for result in results] == [True, False]
    compared = cli("compare", "0.0", "0.03", "--json").json
    (ranking,) = compared["rankings"]
    assert ranking["names"] == ["0.03", "0.0"] and not compared["warnings"]
    assert ranking["lead"]["size"] == pytest.approx(
        results[1].json["mean"]["accuracy"] - results[0].json["mean"]["accuracy"]
    )
