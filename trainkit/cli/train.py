"""`trainkit train`."""

import json
import shlex
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from trainkit.cli.common.shell import CodeDir, Debug, Json, Overrides, TrustCode, command, together, writing_into
from trainkit.errors import Interrupted
from trainkit.launch import launched_rank
from trainkit.streams import tolerant_output


def train(
    config: Annotated[Path, typer.Argument(help="A YAML file, or with --resume a run folder.")],
    overrides: Overrides = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue from the last save, if there is one.")] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the run in trainer.out.")] = False,
    as_json: Json = False,
    trust_code: TrustCode = False,
    code_dir: CodeDir = None,
    debug: Debug = False,
) -> None:
    """Train a model from a config.

    \b
    Examples:
      trainkit train reviews.yaml optimizer.lr=3e-3
      trainkit train runs/reviews/1 --resume
    """
    with tolerant_output(), command(debug, keep_stdout_clean=as_json), together():
        from trainkit.workflows.train import train as run

        def resuming(out: Path) -> str:
            """From the config where there is one: it is trusted, and holds any credentials."""
            given = [str(out)] if config.is_dir() else [str(config), *writing_into(out, overrides)]
            line = shlex.join(["trainkit", "train", *given, "--resume", *["--trust-code"] * trust_code])
            return f"To go on{'' if launched_rank() is None else ', under the same launcher'}:\n  {line}"

        try:
            result = run(
                config, overrides or [], resume=resume, overwrite=overwrite, trust_code=trust_code, code_dir=code_dir
            )
        except Interrupted as stop:
            if not launched_rank():
                print(f"Saved after {signal.Signals(stop.signal).name}. {resuming(stop.out)}", file=sys.stderr)
            raise
        if launched_rank():
            return

        from trainkit.files.run_files import read_summary
        from trainkit.workflows.next_steps import eval_arguments

        out = Path(result["out"])
        if read_summary(out).get("status") != "finished":
            print(resuming(out))
        scoring = shlex.join(["trainkit", "eval", *eval_arguments(out)])
        print(f"The run is in {out}. To score it:\n  {scoring}", flush=True)
    if as_json:
        print(json.dumps(result))
