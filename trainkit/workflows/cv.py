"""`trainkit cv`: a run for each fold, and what they predict for the rows that they held out."""

import heapq
import pickle
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from operator import itemgetter
from pathlib import Path
from typing import IO, Any

from trainkit.config.load import load_config
from trainkit.config.node import Node
from trainkit.config.save import value_text
from trainkit.errors import InputError, Interrupted, listed
from trainkit.files.folds import HELD_OUT, OUT_OF_FOLD, RECORD, fold_folders, holds_folds, write_record
from trainkit.files.layout import LOCK, SUMMARY, SWEEP_RECORD, numbered_runs
from trainkit.files.run_files import claim_numbered, locked, read_summary
from trainkit.files.writing import writing
from trainkit.launch import launched_rank
from trainkit.notes import note, silenced
from trainkit.workflows.comparison.candidates import Candidate, candidates_of
from trainkit.workflows.comparison.judgement import lead_over_trivial
from trainkit.workflows.comparison.runs import find_runs
from trainkit.workflows.sweep.folder import given_folder
from trainkit.workflows.train import train

_FOLDS = 5
_OF_ONE_CLASS = {"precision", "recall", "f1", "average_precision"}


def cross_validate(
    config: Path, overrides: Sequence[str], num_folds: int | None, resume: bool, say: Callable[[str], None]
) -> dict[str, Any]:
    """What `trainkit cv --json` prints. After a pause it has the folds that have finished, and no `out_of_fold`."""
    if config.is_dir():
        raise InputError(f"{config} is a folder; name a config. To go on with a cv, repeat its command with --resume")
    if launched_rank() is not None:
        raise InputError("cv does not run under torchrun; start it alone, with trainer.processes=N")
    root, numbered = load_config(config, overrides), Path("cv", config.stem)
    out = given_folder(root) or (next(reversed(numbered_runs(numbered)), None) if resume else None)
    num_folds = _checked_folds(out, num_folds, resume)
    _note_what_folds_change(root)
    new_folders = [folder for folder in ([out] if out else [numbered, numbered.parent]) if not folder.exists()]
    if not out:
        new_folders.insert(0, out := claim_numbered(numbered))
    with locked(out):
        write_record(out, num_folds)
        try:
            is_finished = _train_folds(config, overrides, root, fold_folders(out), say)
        except Interrupted as stop:
            raise Interrupted(stop.signal, out) from None
        except InputError:
            if not any(map(read_summary, fold_folders(out))):  # so that the corrected command needs no --resume
                _discard(out, new_folders)
            raise
        with writing(out / OUT_OF_FOLD):
            (out / OUT_OF_FOLD).unlink(missing_ok=True)
        has_rows = is_finished and _write_out_of_fold(out, root)
    (candidate,) = candidates_of(find_runs([out]))
    result = {"out": str(out), "finished": is_finished, "out_of_fold": str(out / OUT_OF_FOLD) if has_rows else None}
    return result | _scores(candidate)


def _checked_folds(out: Path | None, asked: int | None, resume: bool) -> int:
    if out and holds_folds(out):
        if not resume:
            raise InputError(f"{out} holds a cross-validation; pass --resume, or pick another folder", "trainer.out")
        if asked not in (None, before := len(fold_folders(out))):
            raise InputError(f"{out} has {before} folds, not {asked}; leave --folds out, or pick another trainer.out")
        return before
    names = (SUMMARY, SWEEP_RECORD, OUT_OF_FOLD, "fold-*")
    if out and (taken := [path.name for name in names for path in out.glob(name)]):
        raise InputError(f"{out} has {listed(taken, 3)}, and no cross-validation; pick another folder", "trainer.out")
    return asked or _FOLDS


def _note_what_folds_change(root: Node) -> None:
    def value(key: str) -> Any:
        return node.value if (node := root.get(key)) else None

    if value("data.fold"):
        raise InputError(root.nearest("data.fold").problem("data.fold", "cv sets it for each fold; pass ~data.fold"))
    if isinstance(value("data.test"), float):
        note("the folds cover every row of data.train, so no share of it is set aside for data.test")
    if value("data.split.time"):
        note("each fold trains only on earlier times, so the earliest rows are never held out")
    if value("trainer.init_from"):
        note("held-out rows that the model of trainer.init_from has trained on will score too well")


def _train_folds(
    config: Path, overrides: Sequence[str], root: Node, folders: list[Path], say: Callable[[str], None]
) -> bool:
    """False if one has paused."""
    shared: list[str] = []
    for number, (folder, seed) in enumerate(zip(folders, _seeds(config, overrides, root), strict=False), 1):
        say(f"fold {number} of {len(folders)}, in {folder}")
        fold = value_text({"number": number, "of": len(folders)})
        own = [f"data.fold={fold}", f"trainer.out={value_text(str(folder.absolute()))}", *seed]
        train(config, [*overrides, *shared, *own], resume=True)
        if read_summary(folder).get("status") != "finished":
            return False
        if number == 1:
            shared = _same_positive(folder, root)
    return True


def _same_positive(first: Path, root: Node) -> list[str]:
    """Overrides that keep the first fold's positive class. Of two near-even ones, either may be the rarer."""
    from trainkit.assembly.trust import named_code
    from trainkit.inference.held_out import positive_classes
    from trainkit.inference.load import load

    scores = {name.rpartition("/")[2] for name in read_summary(first)["test"][HELD_OUT]["metrics"]}
    if not (root.get("data.threshold") or scores & _OF_ONE_CLASS):
        return []
    with silenced():
        positive = positive_classes(load(first, trust_code=any(named_code(root))))
    return [f"data.positive={value_text(positive)}"] if positive else []


def _seeds(config: Path, overrides: Sequence[str], root: Node) -> Iterator[list[str]]:
    """Overrides that count up from `seed`, as models that differ average better. None if the data follows it."""
    first = node.value if (node := root.get("seed")) else 0
    while True:
        own = [f"seed={first}"] if type(first) is int else []
        is_same_data = load_config(config, [*overrides, *own]).nearest("data").plain() == root.nearest("data").plain()
        yield own if is_same_data else []
        first = first + 1 if own else first


def _discard(out: Path, new_folders: list[Path]) -> None:
    with suppress(OSError):
        for name in (RECORD, LOCK):
            (out / name).unlink()
        for folder in new_folders:
            folder.rmdir()


def _scores(candidate: Candidate) -> dict[str, Any]:
    runs = [run for run in candidate.runs if run.status == "finished"]
    scores, lead = [run.test_scores[HELD_OUT] for run in runs], lead_over_trivial(candidate)
    key = candidate.monitor and candidate.monitor[0]
    return {
        "folds": [{"out": str(run.path), **run.summary["test"][HELD_OUT]} for run in runs],
        "mean": _over_folds(statistics.mean, scores),
        "std": _over_folds(statistics.stdev, scores) if scores[1:] else {},
        "trivial": _over_folds(statistics.mean, [run.trivial_scores.get(HELD_OUT, {}) for run in runs]),
        "lead": lead and {"key": key, "size": lead.size, "margin": lead.margin, "within_noise": lead.is_noise},
    }


def _over_folds(statistic: Callable[[list[Any]], float], folds: list[dict[str, float | None]]) -> dict[str, Any]:
    """None for a score that a fold lacks."""
    by_name = {name: [fold.get(name) for fold in folds] for fold in folds for name in fold}
    return {name: None if None in scores else statistic(scores) for name, scores in by_name.items()}


def _write_out_of_fold(out: Path, root: Node) -> bool:
    """In the order of the file. The rows wait on disk, so that one model at a time is in memory."""
    from trainkit.assembly.trust import named_code
    from trainkit.data.writing.files import writer_for
    from trainkit.inference.held_out import held_out_rows
    from trainkit.inference.load import load

    with ExitStack() as stack:
        spools = [stack.enter_context(tempfile.TemporaryFile()) for _ in fold_folders(out)]
        try:
            for number, (folder, spool) in enumerate(zip(fold_folders(out), spools, strict=True), 1):
                with silenced():
                    for place, row in held_out_rows(load(folder, trust_code=any(named_code(root)))):
                        fields = {"input_fold" if name == "fold" else name: cell for name, cell in row.items()}
                        pickle.dump((place, fields | {"fold": number}), spool)
        except InputError as error:
            note(f"there is no {OUT_OF_FOLD}: {error}")
            return False
        writer_for(out / OUT_OF_FOLD)(row for _, row in heapq.merge(*map(_unspooled, spools), key=itemgetter(0)))
    return True


def _unspooled(spool: IO[bytes]) -> Iterator[Any]:
    spool.seek(0)
    with suppress(EOFError):
        while True:
            yield pickle.load(spool)
