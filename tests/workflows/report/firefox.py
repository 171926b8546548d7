"""Drives an installed Firefox through WebDriver BiDi. Playwright needs a build of its own for that."""

import json
import re
import subprocess
from contextlib import contextmanager

from websockets.sync.client import connect


@contextmanager
def firefox_tab(program, profile):
    command = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = next(found[0] for line in process.stderr if (found := re.search(r"ws://\S+", line)))
            with connect(f"{address}/session", proxy=None) as socket:
                yield Tab(socket)
        finally:
            process.kill()


class Tab:
    def __init__(self, socket):
        self._socket, self.errors = socket, []
        self._send("session.new", capabilities={})
        self._send("session.subscribe", events=["log.entryAdded"])
        self._context = self._send("browsingContext.create", type="tab")["context"]

    def open(self, path, width, height):
        self._send("browsingContext.setViewport", context=self._context, viewport={"width": width, "height": height})
        self._send("browsingContext.navigate", context=self._context, url=path.absolute().as_uri(), wait="complete")

    def evaluate(self, expression):
        text = f"(async () => JSON.stringify(await ({expression}) ?? null))()"
        answer = self._send("script.evaluate", expression=text, target={"context": self._context}, awaitPromise=True)
        assert answer["type"] == "success", answer
        return json.loads(answer["result"]["value"])

    def wait_for_function(self, function, arg=None):
        """As Playwright's does."""
        self.evaluate(f"""(async () => {{
            for (let tries = 0; !({function})({json.dumps(arg)}); tries++) {{
                if (tries > 1200) throw new Error("it never came true");
                await new Promise((done) => setTimeout(done, 50));
            }}
        }})()""")

    def drag(self, selector, shares, pointer="mouse"):
        """Through these places, each a share of the element's width and height. One is a click."""
        box = self.evaluate(f"document.querySelector({selector!r}).getBoundingClientRect()")
        first, *rest = (
            {"type": "pointerMove", "x": int(box["x"] + x * box["width"]), "y": int(box["y"] + y * box["height"])}
            for x, y in shares
        )
        actions = [first, {"type": "pointerDown", "button": 0}, *rest, {"type": "pointerUp", "button": 0}]
        self._act({"type": "pointer", "id": pointer, "parameters": {"pointerType": pointer}, "actions": actions})

    def press(self, keys):
        actions = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self._act({"type": "key", "id": "keyboard", "actions": actions})

    def _act(self, source):
        self._send("input.performActions", context=self._context, actions=[source])

    def _send(self, method, **params):
        self._socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(120)))["type"] == "event":
            self.errors += [message["params"]["text"]] * (message["params"]["level"] == "error")
        assert message["type"] == "success", message
        return message["result"]
