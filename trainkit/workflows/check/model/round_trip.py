"""Saves a checkpoint, and opens it as a resume would and as `eval` would."""

from pathlib import Path

from torch import Tensor, nn

from trainkit.data.survey.findings import Findings, error_text
from trainkit.engine.batches.batch import Batch, Caller
from trainkit.engine.storage.checkpoint import read_checkpoint, write_checkpoint
from trainkit.inference.load import load
from trainkit.notes import silenced
from trainkit.training.saving import full_checkpoint, restore
from trainkit.training.trainer import Trainer
from trainkit.workflows.check.model.outputs import differing, named_tensors

_WHAT = "the checkpoint's outputs"


def check_round_trip(trainer: Trainer, batch: Batch, path: Path, report: Findings) -> None:
    with report.stopping("cannot_save", "saving a checkpoint and resuming from it"), silenced():
        report.model["round_trip"] = False
        trainer.eval_loop.fit_readout(trainer.dev_set)
        write_checkpoint(path, full_checkpoint(trainer))
        report.cost["checkpoint_bytes"] = path.stat().st_size
        restore(trainer, read_checkpoint(path))
        report.model["round_trip"] = None
    if report.model["round_trip"] is False:
        return
    try:
        with silenced():
            rebuilt = load(path, trust_code=True).model.to(trainer.device)  # its code is the config's own
    except Exception as error:
        report.model["round_trip"] = False
        fix = "Correct this, or eval and predict will not open the run's checkpoints as they are."
        report.warn("cannot_load", f"building the model again from its checkpoint: {error_text(error)}", fix)
        return

    def run(model: nn.Module) -> dict[str, Tensor]:
        with trainer.eval_loop.evaluating(), trainer.eval_loop.precision.autocast():
            return named_tensors(trainer.eval_loop.new_carried().follow(Caller(model), batch.to(trainer.device)))

    with report.attempting(_WHAT):
        before = run(trainer.model)
        if not before or differing(before, run(trainer.model)):
            report.skip(_WHAT, "the model does not give the same tensors twice")
            return
        changed = differing(before, run(rebuilt))
        report.model["round_trip"] = not changed
        if changed:
            report.add(
                "error",
                "checkpoint_differs",
                f"the model gives another {changed[0]} once it is saved and loaded, so a checkpoint is not all of it",
                "Keep each tensor or count that training changes in register_buffer() or get_extra_state().",
            )
