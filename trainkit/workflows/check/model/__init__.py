"""The checks of the model. They train it a little, so its Trainer is of no use afterwards."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from trainkit.assembly.assemble import located
from trainkit.config.node import Node
from trainkit.data.survey.findings import Findings
from trainkit.data.survey.survey import Survey
from trainkit.engine.batches.batch import Caller
from trainkit.errors import listed
from trainkit.training.trainer import Trainer
from trainkit.workflows.check.model.batch_independence import BATCH_INDEPENDENCE, check_batch_independence
from trainkit.workflows.check.model.carried_state import CARRIED_STATE, check_carried_state
from trainkit.workflows.check.model.chance import FIRST_LOSS, check_first_loss
from trainkit.workflows.check.model.cost import estimate_cost
from trainkit.workflows.check.model.overfit import OVERFITTING, Start, check_overfitting
from trainkit.workflows.check.model.parameters import GradientWatch, list_layers
from trainkit.workflows.check.model.round_trip import check_round_trip
from trainkit.workflows.check.model.trial import few_samples, score_a_little, take_steps, try_suspects


def check_model(trainer: Trainer, root: Node, surveys: dict[str, Survey], report: Findings) -> None:
    list_layers(trainer, report)
    trial = start = None
    with trainer.options.applied(), ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="trainkit-check-")))
        with report.stopping("cannot_train"), located(root):
            stack.enter_context(_started(trainer, folder, report))
            watch = stack.enter_context(GradientWatch(trainer))
            with report.attempting(OVERFITTING):
                start = Start(trainer, folder / "start.pt")
            trial = take_steps(trainer)
        if trial is None:
            report.skip("the rest of the model", "it cannot take its first steps")
            return
        with report.attempting(CARRIED_STATE):
            check_carried_state(trainer, [trial.last.parts[0], trial.first.parts[0]], report)
        eval_seconds = score_a_little(trainer, report)
        try_suspects(trainer, surveys, report)
        estimate_cost(trainer, trial, eval_seconds, surveys, report)
        with report.attempting(FIRST_LOSS):
            check_first_loss(trainer, trial, report)
        check_round_trip(trainer, trial.first.parts[0], folder / "check.pt", report)
        with report.attempting(BATCH_INDEPENDENCE):
            check_batch_independence(trainer, few_samples(trainer), report)
        with report.attempting(OVERFITTING):
            if start:
                check_overfitting(trainer, start, few_samples(trainer), report)
        watch.report(report)


@contextmanager
def _started(trainer: Trainer, folder: Path, report: Findings) -> Iterator[None]:
    """As a run starts, but without what could leave a trace: the log, its writers and the user's extensions."""
    trainer.out, trainer.eval_loop.batching = folder, replace(trainer.eval_loop.batching, workers=0)
    if trainer.options.compile:
        trainer.train_step.call = Caller(trainer.model)
        report.skip("trainer.compile", "compiling takes long, so all figures are of the plain model")
    if trainer.validation:
        trainer.validation.dry_run(trainer)
    extension_list = trainer.extension_list
    own = [entry.name for entry in extension_list.entries if not entry.is_built_in]
    if own := [*own, *(type(writer).__name__ for writer in trainer.options.writers)]:
        report.skip(f"your extensions and writers ({listed(own)})", "they might write somewhere, so they are not run")
    extension_list.entries = [
        entry for entry in extension_list.entries if entry.is_built_in and entry.extension is not trainer.log
    ]
    try:
        extension_list.initialize(trainer)
        yield
    finally:
        if trainer.loader:
            trainer.loader.close()
        extension_list.finalize(trainer, failing=True)
