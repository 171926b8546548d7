"""`trainkit.load`: opens a checkpoint, a run folder, or the folder of a cross-validation."""

from collections.abc import Sequence
from pathlib import Path

from trainkit.assembly.assemble import located
from trainkit.assembly.trust import admit_code
from trainkit.config.load import stored_config
from trainkit.config.node import Node
from trainkit.engine.devices.group import ALONE, Group
from trainkit.engine.storage.run_folder import read_run
from trainkit.errors import InputError, suggest
from trainkit.files.folds import fold_folders, holds_folds
from trainkit.files.run_files import read_summary
from trainkit.inference.ensemble import Ensemble
from trainkit.inference.run_data import PathLike
from trainkit.inference.trained import KEPT_OPTIONS, Trained
from trainkit.notes import note, silenced

_SECTIONS = ("imports", "seed", "data", "model", "loss", "metrics", "trainer")


def load(
    checkpoint: PathLike, overrides: Sequence[str] = (), *, trust_code: bool = False, code_dir: PathLike | None = None
) -> Trained:
    """Open a checkpoint, or a run folder's best checkpoint, else its last. A cv folder is the ensemble of its folds."""
    return load_in(ALONE, checkpoint, overrides, trust_code, code_dir)


def load_in(
    group: Group, checkpoint: PathLike, overrides: Sequence[str], trust_code: bool, code_dir: PathLike | None
) -> Trained:
    """The processes of the group share the work of scoring and predicting, and each gets all the results."""
    if holds_folds(Path(checkpoint)):
        folds = fold_folders(Path(checkpoint))
        if lacking := next((fold for fold in folds if read_summary(fold).get("status") != "finished"), None):
            raise InputError(f"{lacking} has not finished; repeat the cv command with --resume, or name another fold")
        note(f"using the ensemble of the {len(folds)} folds in {checkpoint}")
        with silenced():
            return Ensemble(Path(checkpoint), (load_in(group, it, overrides, trust_code, code_dir) for it in folds))
    path, stored = group.from_first(lambda: read_run(Path(checkpoint)))
    if path != Path(checkpoint):
        note(f"using {path}, from step {stored['step']}")
    if "model" not in stored["config"]:
        raise InputError(
            f"{path} was written by a Trainer in Python and has no config; load its weights with torch.load"
        )
    root = stored_config(stored["config"], path, [overrides] if isinstance(overrides, str) else overrides)
    admit_code(root, trust_code, Path(code_dir).absolute() if code_dir else None)
    _drop_training(root)
    with located(root):
        return Trained(root, stored, trust_code, group)


def _drop_training(root: Node) -> None:
    """What only training needs is not checked, and so cannot stand in the way."""
    for holder, prefix, needed in ((root, "", _SECTIONS), (root.nearest("trainer"), "trainer.", KEPT_OPTIONS)):
        for name, node in list(holder.children().items()) if prefix == "" or holder is not root else ():
            changed = [item for _, item in node.walk() if item.origin.trusted]
            if name in needed or (changed and name == "device"):
                continue
            if changed:
                raise InputError(changed[-1].problem(prefix + name, f"has no effect here; {suggest(name, needed)}"))
            del holder.value[name]
    root.value |= {"optimizer": Node(None, root.origin), "scheduler": Node(None, root.origin)}
