"""The page as a browser shows it, from a file."""

import csv
import json
import shutil
import signal
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import Error

from benchmarks.report import make_run
from tests.samples import text_classification
from tests.workflows.report.firefox import firefox_tab
from tests.workflows.report.reading import train_task
from trainkit.workflows.comparison.runs import find_runs
from trainkit.workflows.report import watch_runs

MARKUP = '</script><b id="made">x</b><img src=x onerror="window.ran=1">&amp;{{7*7}}%{x}'
NAME = "<i id=made>a&amp;<br>%{y}"  # of a folder, so without a slash


def drawn(page, within="body"):
    """The number of lines, dots and bars in each chart, by its title."""
    page.evaluate("dispatchEvent(new Event('beforeprint'))")  # which draws those that are off the screen
    return page.eval_on_selector_all(
        f"{within} figure:has(.chart)",
        """figures => Object.fromEntries(figures.map(figure => [
            figure.firstElementChild.firstChild.textContent.trim(),
            figure.querySelectorAll(".scatterlayer .js-line, .point").length,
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
    for place in (".classes td", ".matrix th", ".worst .label", "[data-name=slow] .ytick"):
        assert MARKUP in page.locator(place).all_text_contents(), place
    assert f"{MARKUP} film" in page.locator(".worst .text").all_text_contents()
    assert sorted(page.locator(".runs a").all_text_contents()) == [NAME, "slow"]
    first = 2 * page.locator(".runs a").all_text_contents().index(NAME)
    page.evaluate("n => Plotly.Fx.hover(document.querySelector('.chart'), [{curveNumber: n, pointNumber: 0}])", first)
    assert page.locator(".hovertext").text_content().startswith(f"{NAME}  train/loss")
    assert page.locator(".chart").first.locator(".modebar-btn").count() == 4  # none that uploads

    page.uncheck(".runs input[value='0']")
    assert drawn(page)["loss"] == charts["loss"] / 2


def test_a_sweep_of_a_regression(cli, opened):
    Path("data.csv").write_text("size,price\n" + "".join(f"{n},{3 * n + n % 7 / 2}\n" for n in range(60)))
    Path("run.yaml").write_text("data: {type: tabular, train: data.csv, dev: 0.2, label: price}\ntrainer: {epochs: 2}")
    grid = ("--grid", "optimizer.lr=1e-6,1e-2", "--seeds", "2")
    assert cli("sweep", "run.yaml", "trainer.out=sweep", "model.hidden=[8]", *grid).status == 0
    assert cli("report", "sweep").out == "Wrote report.html, with 4 runs.\n"

    page = opened()
    assert drawn(page)["optimizer.lr"] == 4 + 2  # and a mean for each rate
    assert page.locator(".winner .key").all_text_contents() == ["0.01", "0.01"]
    assert drawn(page, "#run-0")["residuals"] == 12 and drawn(page, "#run-2")["residuals"] == 0
    page.click(".runs a[href='#run-2']")
    page.locator("#run-2 .chart").first.scroll_into_view_if_needed()
    page.wait_for_selector("#run-2 .point", state="attached")


@pytest.fixture
def five_runs(cli):
    """The last is the best."""
    for number, lr in enumerate([0.001, 0.01, 0.015, 0.1, 1.0]):
        make_run(Path(f"runs/r{number}"), lr, 4000)
    assert cli("report", "runs").status == 0


def expect_charts(page, **expected):
    """Waits until the first two charts of curves show these runs, or have this range or title on their axis."""
    page.wait_for_function(
        """expected => [...document.querySelectorAll(".curves .chart")].slice(0, 2).every(({data, layout}) => {
            const found = data && {
                runs: data.filter(trace => trace.line && trace.text).map(trace => trace.text[0][1]).sort().join(""),
                zoom: layout.xaxis.autorange ? null : layout.xaxis.range,
                axis: [layout.xaxis.title.text, Math.max(...data[0].x)],
                scale: layout.yaxis.type,
            };
            return found && Object.keys(expected).every(key => `${found[key]}` === `${expected[key]}`);
        })""",
        arg=expected,
    )


def test_one_zoom_outlasts_the_selection_by_mouse_and_by_keyboard(five_runs, opened):
    page = opened()
    expect_charts(page, runs="01234", zoom=None)
    area = page.locator(".curves .nsewdrag, .curves .ewdrag").first.bounding_box()
    page.mouse.move(area["x"] + area["width"] / 2, area["y"] + 40)
    page.mouse.down()
    page.mouse.move(area["x"] + area["width"] * 3 / 4, area["y"] + 45, steps=2)
    page.mouse.up()
    page.wait_for_function("document.querySelector('[name=to]').value")
    zoom = [float(page.input_value(f"[name={end}]")) for end in ("from", "to")]
    assert zoom == pytest.approx([2000, 3000], rel=0.1)
    page.click(".legend :text('r1')")
    expect_charts(page, runs="0234", zoom=zoom)
    page.click(".legend :text('r1')", modifiers=["Shift"])
    expect_charts(page, runs="1", zoom=zoom)
    assert page.evaluate("document.querySelector('.chart').layout.yaxis.range[1]") < 0.9  # the start is higher
    page.click("[data-keep=best]")
    expect_charts(page, runs="234", zoom=zoom)

    page.focus("[name=from]")
    for key in ("Control+a", *"1000", "Tab", *"3000", "Enter"):
        page.keyboard.press(key)
    expect_charts(page, zoom=[1000, 3000])
    for key in ("Tab", "Tab", "Space", "Tab", *"lr=0.01"):
        page.keyboard.press(key)
    expect_charts(page, runs="1", scale="log")
    for key in (*["Tab"] * 4, "Space", *["Tab"] * 5, "=", "ArrowRight"):
        page.keyboard.press(key)
    expect_charts(page, runs="14", zoom=[1700, 2700])
    page.keyboard.press("0")
    expect_charts(page, zoom=None)
    for axis, shown in (("epoch", ["epochs", 4]), ("time", ["seconds", 40])):
        page.select_option("[name=axis]", axis)
        expect_charts(page, axis=shown)


def test_on_a_phone_scores_are_in_view_and_a_chart_lets_the_page_scroll(five_runs, opened):
    page = opened(viewport={"width": 375, "height": 700}, has_touch=True)
    score = page.locator(".winner .ranks").bounding_box()
    assert score["x"] + score["width"] < 375 and page.evaluate("document.documentElement.scrollWidth") <= 375
    page.evaluate("document.querySelector('.chart').scrollIntoView({block: 'center'})")
    page.wait_for_selector(".chart .js-line", state="attached")
    before, session = page.evaluate("scrollY"), page.context.new_cdp_session(page)
    for kind, y in (("touchStart", 380), ("touchMove", 330), ("touchMove", 230), ("touchEnd", None)):
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 200, "y": y}] if y else []})
    page.wait_for_function(f"scrollY > {before} + 50")
    assert page.input_value("[name=from]") == ""


@pytest.mark.skipif(not shutil.which("firefox-esr"), reason="needs Debian's firefox-esr")
def test_zoom_selection_keys_and_touch_in_firefox(five_runs, tmp_path_factory):
    area = ".curves .nsewdrag, .curves .ewdrag"
    with firefox_tab("firefox-esr", tmp_path_factory.mktemp("profile")) as tab:
        tab.open(Path("report.html"), 1280, 900)
        expect_charts(tab, runs="01234", zoom=None)
        tab.drag(area, [(0.5, 0.3), (0.6, 0.3), (0.75, 0.3)])
        tab.wait_for_function("() => document.querySelector('[name=to]').value")
        zoom = tab.evaluate("['from', 'to'].map(end => Number(document.querySelector(`[name=${end}]`).value))")
        assert zoom == pytest.approx([2000, 3000], rel=0.1)
        tab.drag("[data-keep=best]", [(0.5, 0.5)])
        expect_charts(tab, runs="234", zoom=zoom)
        tab.evaluate("document.querySelector('.curves .chart').focus()")
        tab.press("0")
        expect_charts(tab, runs="234", zoom=None)

        tab.open(Path("report.html"), 375, 700)
        tab.evaluate("document.querySelector('.chart').scrollIntoView({block: 'center'})")
        tab.wait_for_function("() => document.querySelector('.chart .js-line')")
        # Firefox scrolls for no made-up touch, so this holds that nothing on the page would keep it from scrolling.
        tab.evaluate("addEventListener('touchmove', move => (window.moves ??= []).push(move), true)")
        tab.drag(area, [(0.2, 0.9), (0.5, 0.5), (0.8, 0.1)], "touch")
        assert set(tab.evaluate("moves.map(move => move.defaultPrevented)")) == {False}
        assert tab.evaluate("document.querySelector('[name=from]').value") == ""
    assert tab.errors == []


LOWEST_CONTRAST = """() => {
    const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
    const paint = (colour) => { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); };
    const behind = (it) => it && (behind(it.parentElement), paint(getComputedStyle(it).backgroundColor));
    const lightness = () => [0.2126, 0.7152, 0.0722].reduce((sum, weight, channel) => {
        const value = canvas.getImageData(0, 0, 1, 1).data[channel] / 255;
        return sum + weight * (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
    }, 0.05);
    const texts = [...document.querySelectorAll("body :not(script, noscript, svg *, .chart *)")].filter(
        (element) => [...element.childNodes].some((node) => node.nodeType === 3 && node.data.trim()));
    return Math.min(...texts.map((element) => {
        behind(element);
        const back = lightness();
        paint(getComputedStyle(element).color);
        return Math.max(back / lightness(), lightness() / back);
    }));
}"""


def test_text_has_contrast_and_needs_no_javascript(cli, opened):
    train_task("tabular")
    assert cli("report", "run").status == 0
    page = opened(java_script_enabled=False)
    assert all(text in page.inner_text("body") for text in ("--resume", "trainkit serve", "worst mistakes", "colour"))
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate(LOWEST_CONTRAST) >= 4.5, scheme


def test_a_watched_page_gets_new_runs_and_keeps_what_was_chosen(five_runs, opened, monkeypatch):
    monkeypatch.setattr("trainkit.workflows.report._PAUSE", 0)
    pages, written = [], []

    def started(count):
        pages.append(page := opened())
        page.uncheck("#live")
        page.uncheck(".runs [name=r1]")
        page.fill("[name=from]", "500")
        page.fill("[name=to]", "900")
        make_run(Path("runs/r5"), 2.0, 4000)
        monkeypatch.setattr("trainkit.workflows.report.find_runs", look)

    def look(paths):
        written.append(Path("report.html").read_text())
        if len(written) == 2:
            signal.raise_signal(signal.SIGINT)
        return find_runs(paths)

    assert watch_runs([Path("runs")], Path("report.html"), False, None, started) == 6
    assert [('name="r5"' in text, 'id="live"' in text) for text in written] == [(False, True), (True, True)]
    with pages[0].expect_event("load"), suppress(Error):  # the page may be gone before it answers
        pages[0].evaluate("reload()")
    expect_charts(pages[0], runs="02345", zoom=[500, 900])
    assert pages[0].locator("#live").count() == 0  # the last page stays as it is
