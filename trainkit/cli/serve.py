"""`trainkit serve`."""

import os
import sys
from typing import Annotated

import typer

from trainkit.cli.common.shell import Checkpoint, CodeDir, Debug, Overrides, TrustCode, command
from trainkit.workflows.serve import serve as run_server
from trainkit.workflows.serve.limits import Limits


def serve(
    checkpoint: Checkpoint,
    overrides: Overrides = None,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any free one.")] = 8000,
    no_auth: Annotated[bool, typer.Option("--no-auth", help="Let other machines in without a key.")] = False,
    max_body: Annotated[int, typer.Option(min=1, metavar="MIB", help="The largest request.")] = Limits.body_mib,
    max_rows: Annotated[int, typer.Option(min=1, metavar="N", help="The most rows in a request.")] = Limits.rows,
    max_characters: Annotated[int, typer.Option(min=1, metavar="N", help="The longest row.")] = Limits.characters,
    max_tokens: Annotated[int, typer.Option(min=1, metavar="N", help="The longest reply in a chat.")] = Limits.tokens,
    max_queue: Annotated[int, typer.Option(min=1, metavar="N", help="The most unanswered requests.")] = Limits.queue,
    trust_code: TrustCode = False,
    code_dir: CodeDir = None,
    debug: Debug = False,
) -> None:
    """Answer HTTP requests with a model's predictions.

    With TRAINKIT_API_KEY set, callers need it as a bearer token.

    \b
    Example:
      trainkit serve runs/reviews/1 --port 8000
    """
    with command(debug):
        run_server(
            checkpoint,
            overrides or [],
            host=host,
            port=port,
            key=os.environ.get("TRAINKIT_API_KEY", "").strip() or None,
            no_auth=no_auth,
            limits=Limits(max_body, max_rows, max_characters, max_tokens, max_queue),
            trust_code=trust_code,
            code_dir=code_dir,
            on_ready=lambda url: print(f"Serving {checkpoint} at {url} (Ctrl-C stops it)", file=sys.stderr, flush=True),
        )
