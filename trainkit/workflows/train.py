"""`trainkit train`."""

import gc
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

from trainkit.config.load import load_config, read_saved_config, stored_config
from trainkit.config.node import Node
from trainkit.errors import InputError
from trainkit.files.layout import CONFIG, numbered_runs
from trainkit.files.run_files import claim_numbered, shortened
from trainkit.notes import copied_to, note
from trainkit.streams import tolerant_output
from trainkit.workflows.configs import Config, DictConfig
from trainkit.workflows.sources import named_by, refuse_to_replace

PathLike = str | os.PathLike[str]


def train(
    config: Config,
    overrides: Sequence[str] = (),
    *,
    resume: bool = False,
    overwrite: bool = False,
    trust_code: bool = False,
    code_dir: PathLike | None = None,
    extensions: Sequence[Any] = (),
) -> dict[str, Any]:
    """Train from a config file or dict, or with `resume` from a run folder. Returns `{"out", "steps", "best", "test"}`.

    `extensions` are objects that run beside the config's own, and that the saved config does not mention.
    """
    if resume and overwrite:
        raise InputError("--resume continues a run and --overwrite replaces it; pass one of them")
    overrides = [overrides] if isinstance(overrides, str) else overrides
    if isinstance(config, Mapping):
        given = DictConfig(config, overrides)
        root, run, runs = given.root, None, Path("runs", given.name)
    else:
        given, path = None, Path(config)
        root, run, runs = _read(path, overrides, resume), path if path.is_dir() else None, Path("runs", path.stem)

    # Only now, so that a slip in the YAML is reported without waiting for torch.
    with _collector_paused():
        from trainkit.engine.options import MOST_PROCESSES
        from trainkit.training.summary import Summary
        from trainkit.workflows.processes import on_processes

    asked = root.get("trainer.processes")
    is_valid = asked and type(asked.value) is int and 0 < asked.value <= MOST_PROCESSES  # or the check says why not
    folder = Path(code_dir).absolute() if code_dir else None
    work = partial(_train, root, run, runs, resume, overwrite, trust_code, folder, extensions)
    with given.kept_with(runs) if given else nullcontext():
        return Summary(on_processes(asked.value if asked and is_valid else None, work))


@tolerant_output()
def _train(
    root: Node,
    run: Path | None,
    runs: Path,
    resume: bool,
    overwrite: bool,
    trust_code: bool,
    code_dir: Path | None,
    extensions: Sequence[Any],
) -> dict[str, Any]:
    """`run` is the folder that the config came from, if it did. `runs` is where numbered runs go."""
    with _collector_paused():
        from trainkit.assembly.assemble import build_trainer, located
        from trainkit.assembly.checking.experiment import check_config
        from trainkit.assembly.trust import no_larger_than
        from trainkit.engine.devices.group import join
        from trainkit.engine.storage.run_folder import RunFolder
        from trainkit.inference.frames import label_type

    def look() -> tuple[Path | None, Path | None, dict[str, Any] | None]:
        """Where to write, what to resume, and its weights, config and data."""
        out = shortened(experiment.option("out"))
        source = (run or out or next(reversed(numbered_runs(runs)), None)) if resume else None
        if out := out or source:
            RunFolder(out).check_writable(experiment.option("best_name"), resume or overwrite)
            data = {file: what for file, what in named_by(root.nearest("data"), "data").items() if file.is_file()}
            for file in RunFolder(out).own_files():
                refuse_to_replace(file, data, "copy it elsewhere, or pick another trainer.out")
        last = RunFolder(source).read_last(quiet=True) if source else None
        return out, source, last and {key: last[1][key] for key in ("model", "config", "data")}

    notes: list[str] = []
    group = join()
    with located(root):
        with copied_to(notes.append):
            with _collector_paused():  # it imports the components, and much of torch with the first optimizer
                experiment = check_config(root, trust_code, code_dir)
            if (asked := experiment.option("processes")) and asked != group.size > 1:
                note(f"trainer.processes is {asked}, but the launcher has started {group.size}, which all take part")
            out, source, last = group.from_first(look)
            with no_larger_than(last["model"]) if last and run and not trust_code else nullcontext():
                trainer = build_trainer(experiment, last)
            del last
        for extension in extensions:
            trainer.extend(extension)
        trainer.provenance.notes = notes
        if kind := label_type(trainer.provenance.config["data"]):
            trainer.provenance.data["label_type"] = kind
        trainer.out = out or group.from_first(partial(claim_numbered, runs))
        try:
            return trainer.run(resume=source if source and source != out else resume, overwrite=overwrite)
        finally:
            if not out and group.is_first:  # a run that never began leaves no folder, and no empty ones above it
                for folder in (trainer.out, runs, runs.parent):
                    with suppress(OSError):
                        folder.rmdir()


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Imports make a million objects that all stay, and Python would spend a fifth of its time looking at them."""
    if not gc.isenabled() or gc.get_freeze_count():  # the caller manages the collector
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # which leaves them in the oldest generation
        gc.enable()


def _read(path: Path, overrides: Sequence[str], resume: bool) -> Node:
    if not path.is_dir():
        if path.suffix in (".pt", ".pth"):
            raise InputError(f"{path} is a checkpoint; to resume, name its folder, or else set trainer.init_from")
        return load_config(path, overrides)
    saved = path / CONFIG
    if not saved.is_file():
        raise InputError(f"{path} is a folder without a config.yaml; name a config, or the folder of one run")
    if not resume:
        raise InputError(
            f"{path} is a folder; --resume continues its run. To train it anew name {saved}, but read that first"
            " if it is not yours: a config runs any code that it names, without asking for --trust-code"
        )
    return stored_config(read_saved_config(saved), saved, overrides)
