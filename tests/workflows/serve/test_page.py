"""In Chromium, at the size of a phone, and by keyboard."""

from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

import trainkit
from tests.workflows.serve.serving import served

MARKUP = "<img src=x onerror=alert(1)>"

expect.set_options(timeout=120_000)


@contextmanager
def opened(browser, trained, key=None):
    """Afterwards it must fit the screen, have raised no error, and have called nothing but its server."""
    problems = []
    with served(trained, key) as client, browser.new_context(viewport={"width": 340, "height": 640}) as context:
        page, url = context.new_page(), f"{client.base_url}/"
        page.set_default_timeout(120_000)
        page.on("pageerror", problems.append)
        page.on("console", lambda message: "status of 4" in message.text or problems.append(message.text))
        page.on("request", lambda request: request.url.startswith(url) or problems.append(request.url))
        page.goto(url)
        page.wait_for_selector("main :focus")
        yield page
        assert page.evaluate("document.documentElement.scrollWidth") <= 340
        assert not page.locator("img[onerror]").count()
    assert problems == []


def press(page, *keys_and_texts):
    for one in keys_and_texts:
        (page.keyboard.press if one in ("Tab", "Enter", "Control+Enter") else page.keyboard.insert_text)(one)


def test_a_table_behind_a_key(browser, run_of):
    trained = trainkit.load(run_of("tabular"))
    with opened(browser, trained, "sesame") as page:
        assert "colour" not in page.content().partition("<script>")[0]
        press(page, "sesame", "Enter")
        expect(page.get_by_label("age", exact=True)).to_be_focused()
        press(page, MARKUP, "Tab", "61.125", "Tab", "blue", "Enter")
        expect(page.get_by_role("alert")).to_contain_text(MARKUP)
        expect(page.get_by_label("age", exact=True)).to_be_focused()
        page.get_by_label("age", exact=True).clear()
        press(page, "Enter")
        (expected,) = trained.predict({"weight": 61.125, "colour": "blue"}, probabilities=True)
        expect(page.locator(".value")).to_have_text(expected["prediction"])
        shares = page.evaluate(
            "[...document.querySelectorAll('.bar')].map(b => b.firstChild.offsetWidth / b.offsetWidth)"
        )
        assert shares == pytest.approx(sorted(expected["probabilities"].values(), reverse=True), abs=0.01)


def test_entities_are_marked_in_their_text(browser, run_of):
    trained = trainkit.load(run_of("sequence_labeling"))
    text = f"🙂 {MARKUP}  " + " ".join(next(trained.predict_file(split="dev"))["tokens"])
    spans = trained.predict({"text": text})[0]["spans"]
    assert spans
    with opened(browser, trained) as page:
        press(page, text, "Control+Enter")
        expect(page.locator("mark")).to_have_text([span["text"] + span["type"] for span in spans])
        page.evaluate("document.querySelectorAll('mark small').forEach(label => label.remove())")
        assert page.locator(".text").text_content() == text


def test_an_image(browser, run_of):
    trained = trainkit.load(run_of("image_classification"))
    expected = next(trained.predict_file(split="dev"))
    with opened(browser, trained) as page:
        page.get_by_label("image").set_input_files(expected["image"])
        press(page, "Tab", "Enter")
        expect(page.locator(".value")).to_have_text(expected["prediction"])


def test_a_chat_sends_its_earlier_turns(browser, run_of):
    with opened(browser, trainkit.load(run_of("chat"))) as page:
        press(page, "1 tick", "Enter")
        expect(page.locator(".turn")).to_have_text(["1 tick", "tock"])
        expect(page.get_by_role("button", name="Send")).to_be_visible()
        with page.expect_request("**/completions") as second:
            press(page, MARKUP, "Enter")
        assert [turn["content"] for turn in second.value.post_data_json["messages"]] == ["1 tick", "tock", MARKUP]
        expect(page.locator(".turn.user").last).to_have_text(MARKUP)
        expect(page.get_by_role("button", name="Send")).to_be_visible()  # the answer has ended
        page.get_by_role("button", name="New chat").press("Enter")
        expect(page.locator(".turn")).to_have_count(0)


def test_a_model_of_your_own_takes_json(browser, config):
    trainkit.train(config(model="mlp"), ["trainer.epochs=1"])
    trained = trainkit.load("run", trust_code=True)
    inputs = [0.5] * next(trained.model.parameters()).shape[1]
    with opened(browser, trained) as page:
        press(page, f'{{"inputs": {inputs}}}', "Tab", "Enter")
        expect(page.locator(".value")).to_have_text(str(trained.predict([inputs])[0]["prediction"]))
        expect(page.locator(".bar").first).to_be_visible()
