"""The page. It is the same for every model, and builds its form from `/info`."""

import base64
import hashlib
from importlib.resources import files

from starlette.responses import HTMLResponse


def page() -> HTMLResponse:
    """The browser is told to run its one script, and to call no other server."""
    html, style, script = (
        (files(__package__) / "assets" / f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    )
    policy = f"default-src 'none'; style-src {_source(style)}; script-src {_source(script)}; connect-src 'self'"
    policy += "; img-src data:; frame-ancestors 'none'"
    html = html.replace("<style>", f"<style>{style}").replace("<script>", f"<script>{script}")
    return HTMLResponse(html, headers={"Content-Security-Policy": policy})


def _source(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
