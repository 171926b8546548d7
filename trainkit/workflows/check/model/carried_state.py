"""Whether the model remembers one batch in the next without saying so."""

from collections.abc import Callable
from functools import partial

from torch import Tensor

from trainkit.data.survey.findings import Findings
from trainkit.engine.batches.batch import Batch, Caller
from trainkit.engine.scoring.carried import DECLARATION, CarriedState, LooseTensors, Slots, advice
from trainkit.errors import listed
from trainkit.training.trainer import Trainer
from trainkit.workflows.check.model.outputs import differing, named_tensors

CARRIED_STATE = "whether the model carries state across batches"


def check_carried_state(trainer: Trainer, batches: list[Batch], report: Findings) -> None:
    """Runs each batch twice with the same random numbers. Some batches, such as the first, may reset the state."""
    step, loose = trainer.train_step, LooseTensors(trainer.model)
    slots, call = step.objective.carried_slots, Caller(trainer.model)

    def in_training(batch: Batch) -> dict[str, Tensor]:
        rollback = step.new_rollback()  # buffers may change in training, as those of spectral_norm do
        with step.precision.autocast():
            output = named_tensors(CarriedState(slots).follow(call, batch))
        rollback.restore()
        return output

    def in_eval(batch: Batch) -> dict[str, Tensor]:
        with trainer.eval_loop.evaluating():
            return named_tensors(trainer.eval_loop.forward(batch))

    for run in (partial(way, batch.to(trainer.device)) for batch in batches for way in (in_training, in_eval)):
        before, buffers = run(), _buffers(trainer)
        loose.changed()
        if not differing(before, run()):
            continue
        found: Slots = loose.changed()
        if names := [*found, *differing(buffers, _buffers(trainer))]:
            report.warn(
                "carried_state",
                f"the model's output depends on the batch before, through {listed(names)},"
                + (" which is in no state_dict; so validating or resuming" if found else " so validating")
                + " changes the weights",
                f"Let it start as None, and {advice(*next(iter(found.values())))}."
                if found
                else f"Keep it in a plain attribute that starts as None, and name that in {DECLARATION}.",
            )
            if _runs_without(found, run):
                slots |= found  # so that the other checks do not report the same again
                step.carried = CarriedState(slots)
            return


def _runs_without(found: Slots, run: Callable[[], object]) -> bool:
    """Whether the model takes None for these attributes, as it must for declared ones."""
    held = [(module, name, getattr(module, name)) for module, name in found.values()]
    try:
        for module, name, _ in held:
            setattr(module, name, None)
        run()
    except (TypeError, AttributeError, RuntimeError):
        return False
    finally:
        for module, name, value in held:
            setattr(module, name, value)
    return True


def _buffers(trainer: Trainer) -> dict[str, Tensor]:
    return {name: buffer.clone() for name, buffer in trainer.model.named_buffers() if not buffer.is_sparse}
