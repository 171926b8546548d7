"""`trainkit serve`: a checkpoint behind HTTP. Its modules need the `serve` extra, and are imported on use."""

import signal
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

from trainkit.errors import missing_extra
from trainkit.signals import handled_by
from trainkit.workflows.serve.limits import Limits


def serve(
    checkpoint: Path,
    overrides: Sequence[str],
    *,
    host: str,
    port: int,
    key: str | None,
    no_auth: bool,
    limits: Limits,
    trust_code: bool,
    code_dir: Path | None,
    on_ready: Callable[[str], None],
) -> None:
    """Until SIGTERM or Ctrl-C. `on_ready` gets the address."""
    if not all(map(find_spec, ("starlette", "uvicorn", "prometheus_client"))):
        raise missing_extra("serve", "serve", "starlette uvicorn httptools prometheus-client")
    from trainkit.inference.load import load
    from trainkit.workflows.serve.server import Server, bound_socket, url_of
    from trainkit.workflows.serve.service import Service

    with bound_socket(host, port, may_be_public=bool(key) or no_auth) as bound:
        trained = load(checkpoint, overrides, trust_code=trust_code, code_dir=code_dir)
        server = Server(Service(trained, _name_of(checkpoint), key, limits))
        # uvicorn has handlers of its own while it runs, and then passes the signal on to these.
        with handled_by(lambda *_: setattr(server, "should_exit", True), signal.SIGINT, signal.SIGTERM):
            bound.listen()
            on_ready(url_of(bound))
            server.run([bound])


def _name_of(checkpoint: Path) -> str:
    """`reviews/1` for runs/reviews/1. The rest of the path is none of a caller's business."""
    path = checkpoint.resolve()
    return f"{path.parent.name}/{path.name}" if path.name.isdecimal() else path.name
