"""`trainkit train`."""

import itertools
import os
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from trainkit.config.load import load_config, read_saved_config, stored_config
from trainkit.config.node import Node
from trainkit.errors import InputError
from trainkit.notes import copied_to

PathLike = str | os.PathLike[str]


def train(
    config: PathLike,
    overrides: Sequence[str] = (),
    *,
    resume: bool = False,
    overwrite: bool = False,
    trust_code: bool = False,
    code_dir: PathLike | None = None,
    extensions: Sequence[Any] = (),
) -> dict[str, Any]:
    """Train from a config file, or with `resume` from a run folder. Returns `{"out", "steps", "best", "test"}`.

    `extensions` are objects that run beside the config's own, and that the saved config does not mention.
    """
    if resume and overwrite:
        raise InputError("--resume continues a run and --overwrite replaces it; pass one of them")
    path = Path(config)
    root = _read(path, [overrides] if isinstance(overrides, str) else overrides, resume)

    # Only now, so that a slip in the YAML is reported without waiting for torch.
    from trainkit.build.assemble import build_trainer, located
    from trainkit.build.experiment import check_config
    from trainkit.build.trust import no_larger_than
    from trainkit.engine.layout import numbered_runs
    from trainkit.engine.run_folder import RunFolder

    notes: list[str] = []
    runs = Path("runs", path.stem)
    with located(root):
        with copied_to(notes.append):
            experiment = check_config(root, trust_code, Path(code_dir).absolute() if code_dir else None)
            out = shortened(experiment.option("out"))
            source = path if path.is_dir() else out or next(reversed(numbered_runs(runs)), None) if resume else None
            out = out or source
            if out:
                RunFolder(out).check_writable(experiment.option("best_name"), resume or overwrite)
            last = RunFolder(source).read_last(quiet=True) if source else None
            is_data = last and path.is_dir() and not trust_code
            with no_larger_than(last[1]["model"]) if last and is_data else nullcontext():
                trainer = build_trainer(experiment, last and last[1]["data"])
            del last
        for extension in extensions:
            trainer.extend(extension)
        trainer.provenance.notes = notes
        trainer.out = out or claim_numbered(runs)
        try:
            return trainer.run(resume=source if source and source != out else resume, overwrite=overwrite)
        finally:
            if not out:  # a run that never began leaves no folder, and no empty ones above it
                for folder in (trainer.out, runs, runs.parent):
                    with suppress(OSError):
                        folder.rmdir()


def _read(path: Path, overrides: Sequence[str], resume: bool) -> Node:
    if not path.is_dir():
        if path.suffix in (".pt", ".pth"):
            raise InputError(f"{path} is a checkpoint; to resume, name its folder, or else set trainer.init_from")
        return load_config(path, overrides)
    saved = path / "config.yaml"
    if not saved.is_file():
        raise InputError(f"{path} is a folder without a config.yaml; name a config, or the folder of one run")
    if not resume:
        raise InputError(f"{path} is a folder; --resume continues its run, and {saved} trains it anew")
    return stored_config(read_saved_config(saved), saved, overrides)


def shortened(path: Path | None) -> Path | None:
    return path.relative_to(Path.cwd()) if path and path.is_relative_to(Path.cwd()) else path


def claim_numbered(runs: Path) -> Path:
    """The next numbered folder. Creating it is what keeps two runs that start together apart."""
    from trainkit.engine.layout import numbered_runs

    for number in itertools.count(max((int(run.name) for run in numbered_runs(runs)), default=0) + 1):
        try:
            (runs / str(number)).mkdir(parents=True)
        except FileExistsError:
            continue
        except OSError as error:
            raise InputError(f"cannot create a folder in {runs}: {error.strerror}", "trainer.out") from None
        break
    return runs / str(number)
