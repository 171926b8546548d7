"""The page as a browser shows it."""

import csv
import json
from pathlib import Path

import yaml

from tests.samples import text_classification

MARKUP = '</script><b id="made">x</b><img src=x onerror="window.ran=1">&amp;{{7*7}}%{x}'
NAME = "<i id=made>a&amp;<br>%{y}"  # of a folder, so without a slash


def drawn(page, within="body"):
    """The number of lines, dots and bars in each chart, by its title."""
    return page.eval_on_selector_all(
        f"{within} figure:has(.chart)",
        """figures => Object.fromEntries(figures.map(figure => [
            figure.firstElementChild.firstChild.textContent.trim(),
            figure.querySelectorAll(".plot .js-line, .point").length,
        ]))""",
    )


def test_charts_are_drawn_and_markup_stays_text(cli, opened):
    with Path("data.csv").open("w") as file:
        same_text = [(f"{MARKUP} film", MARKUP if number % 3 else "plain") for number in range(30)]
        csv.writer(file).writerows([("text", "label"), *same_text, *[("a dull plot", "plain")] * 30])
    config = {
        "data": {"type": "text_classification", "train": "data.csv", "dev": 0.5},
        "model": text_classification.MODELS[2],
        "metrics": [{"type": "accuracy", "name": "<i>right"}],
        "trainer": {"epochs": 3, "print_every_step": 2},
        "extensions": [{"type": "layer_stats", "trigger": "2 steps"}],
    }
    Path("run.yaml").write_text(yaml.safe_dump(config))
    assert cli("train", "run.yaml", f"trainer.out=runs/{NAME}").status == 0
    assert cli("train", "run.yaml", "trainer.out=runs/slow", "optimizer.lr=1e-4").status == 0
    diagnosis = cli("diagnose", "run.yaml", "--iterations", "1", "--json").json
    diagnosis["layers"][0]["name"] = MARKUP
    diagnosis["findings"].append({"code": "dead", "message": MARKUP})
    Path("runs/slow/diagnosis.json").write_text(json.dumps(diagnosis))
    assert cli("report", "runs").out == "Wrote report.html, with 2 runs.\n"

    page = opened()
    charts = drawn(page)
    assert {"loss", "<i>right", "learning rate", "gradient norm", "the rate that each layer wants"} <= charts.keys()
    assert all(charts.values())
    assert page.locator("#made, img, figcaption i").count() == 0 and page.evaluate("window.ran") is None
    for place in (".classes td", ".matrix th", ".worst .label", "#run-1 .ytick"):
        assert MARKUP in page.locator(place).all_text_contents(), place
    assert f"{MARKUP} film" in page.locator(".worst .text").all_text_contents()
    assert page.locator("#runs a").all_text_contents() == [NAME, "slow"]
    page.evaluate("Plotly.Fx.hover(document.querySelector('.chart'), [{curveNumber: 0, pointNumber: 0}])")
    assert page.locator(".hovertext").text_content().startswith(f"{NAME}  train/loss")
    assert page.locator(".chart").first.locator(".modebar-btn").count() == 4  # none that uploads

    page.uncheck("#runs input[value='0']")
    assert drawn(page)["loss"] == charts["loss"] / 2
    page.check("#log")
    assert page.evaluate("document.querySelector('.chart').layout.yaxis.type") == "log"


def test_a_sweep_of_a_regression(cli, opened):
    Path("data.csv").write_text("size,price\n" + "".join(f"{n},{3 * n + n % 7 / 2}\n" for n in range(60)))
    Path("run.yaml").write_text("data: {type: tabular, train: data.csv, dev: 0.2, label: price}\ntrainer: {epochs: 2}")
    grid = ("--grid", "optimizer.lr=1e-6,1e-2", "--seeds", "2")
    assert cli("sweep", "run.yaml", "trainer.out=sweep", "model.hidden=[8]", *grid).status == 0
    assert cli("report", "sweep").out == "Wrote report.html, with 4 runs.\n"

    page = opened()
    assert drawn(page)["optimizer.lr"] == 4 + 2  # and a mean for each rate
    assert page.locator(".winner .key").all_text_contents() == ["0.01", "0.01"]
    assert drawn(page, "#run-2")["residuals"] == 12 and drawn(page, "#run-0")["residuals"] == 0
    page.click("#runs a[href='#run-0']")
    page.wait_for_selector("#run-0 .point", state="attached")
    assert drawn(page, "#run-0")["residuals"] == 12
