"""The model with all that updates it: one batch in, one guarded step out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.optim import LBFGS, Adafactor, Muon, Optimizer

from trainkit.engine.batches.batch import Caller
from trainkit.engine.batches.datasets import state_of
from trainkit.engine.batches.loading import Loaded
from trainkit.engine.devices.group import Group, SharedError
from trainkit.engine.devices.hardware import Precision, memory_advice
from trainkit.engine.devices.internals import may_hold_buffers
from trainkit.engine.devices.randomness import HostWatch
from trainkit.engine.options import TrainerOptions
from trainkit.engine.protocols import NeedsWholeTensors, load_state
from trainkit.engine.scoring.carried import DECLARATION, CarriedState, LooseTensors
from trainkit.engine.scoring.metrics import Scoring
from trainkit.engine.scoring.objective import Objective
from trainkit.engine.scoring.reporter import Reporter
from trainkit.engine.scoring.totals import Totals
from trainkit.engine.update import updaters
from trainkit.engine.update.activation_checkpointing import blocks_to_shard, checkpoint_activations
from trainkit.engine.update.ddp import DdpSync
from trainkit.engine.update.freeze import Freezing
from trainkit.engine.update.nonfinite import NonFiniteError
from trainkit.engine.update.optimizers import Optimizers
from trainkit.engine.update.output_hooks import OutputHooks
from trainkit.engine.update.param_groups import ParamGroups
from trainkit.engine.update.rollback import Rollback
from trainkit.engine.update.step import Step
from trainkit.errors import InputError, listed
from trainkit.notes import note

_MOST_SKIP_NOTES = 10


class TrainStep:
    def __init__(
        self,
        objective: Objective,
        scoring: Scoring,
        optimizers: Any,
        schedulers: Any,
        options: TrainerOptions,
        device: torch.device,
        group: Group,
    ) -> None:
        self.model, self.objective, self.scoring = objective.model, objective, scoring
        self.options, self.device, self.group = options, device, group
        if not objective.parts and options.updater is None:
            raise InputError("missing; name one, such as cross_entropy, or give the model a loss method", "loss")
        if options.micro_batch_size or group.size > 1:
            objective.allow_splitting("trainer.micro_batch_size" if options.micro_batch_size else "trainer.processes")
        self.gathers = objective.gathers and bool(options.micro_batch_size or group.size > 1)
        self.carried = CarriedState(objective.carried_slots) if objective.carried_slots else None
        self._loose: LooseTensors | None = LooseTensors(self.model)  # until it has seen two steps
        self.freezing = Freezing(objective, options.freeze)
        self.optimizers = Optimizers(optimizers, schedulers, objective.named_parameters())
        needs_closure = any(isinstance(optimizer, LBFGS) for optimizer in self.optimizers.all)
        self.updater = options.updater or (updaters.closure if needs_closure else updaters.standard)
        self._roots = [self.model, *objective.modules.values()]
        if options.activation_checkpointing:
            if self.carried:
                problem = f"does not work with {DECLARATION}: a block that runs again would not find its state"
                raise InputError(problem, "trainer.activation_checkpointing")
            checkpoint_activations(self.model, options.blocks, device)
        self.sync = self._sync() if group.size > 1 else None
        self.parameters = list(objective.named_parameters().values())
        self.param_groups = ParamGroups(objective, self.optimizers)
        # Where optimizers hold every parameter and no module is kept in eval mode, unfreezing takes no more work.
        self._is_staged = bool(self.freezing.stages or self.param_groups.idle())
        self._stage = self._current_stage()
        self.precision = Precision(options.precision, device, self._roots)
        self.reporter = Reporter(objective)
        mode = "reduce-overhead" if options.compile == "cuda_graphs" else None
        self.call = Caller(self.model, torch.compile(self.model, mode=mode) if options.compile else None)
        self._with_buffers = [m for root in self._roots for m in root.modules() if may_hold_buffers(m)]
        self.num_skipped = self._num_skipped_in_a_row = 0
        self.is_whole = True  # false from when weights change for good until the next resume point
        self.has_applied = False
        self.lost_random_state = False  # a step failed, and where the generators stood before it is unknown
        # Where a step may be skipped, or all processes must agree on whether to save, each takes its own snapshot.
        is_failure_final = options.on_nonfinite == "stop" and options.precision != "fp16" and group.size == 1
        self._watch = HostWatch() if is_failure_final else None
        self.hooks: OutputHooks | None = None
        self.train_mode()

    def _sync(self) -> DdpSync:
        if not self.group.is_sharded:
            return DdpSync(self._roots, self.device)
        from trainkit.engine.update.fsdp import FsdpSync

        kinds = LBFGS, Adafactor, Muon, NeedsWholeTensors
        refused = [type(it).__name__.lower() for it in self.optimizers.all if isinstance(it, kinds)]
        if refused or self.updater is not updaters.standard:
            what = refused[0] if refused else "a custom updater"
            raise InputError(f"fsdp does not work with {what}; use ddp", "trainer.strategy")
        blocks = blocks_to_shard(self.model, self.options.blocks)
        return FsdpSync(self._roots, self.device, self.group, blocks, self.optimizers.all)

    def train_mode(self) -> None:
        for root in self._roots:
            root.train()
        for module in self.freezing.in_eval_mode:
            module.training = False

    def _current_stage(self) -> tuple[list[bool], list[int]]:
        return [p.requires_grad for p in self.parameters], [len(one.param_groups) for one in self.optimizers.all]

    def _follow_stage(self) -> None:
        """Catch up with code that has frozen or unfrozen parameters, or added a group."""
        if (stage := self._current_stage()) != self._stage:
            self.param_groups.take_in()
            self.freezing.update_modes()
            if self.sync and stage[0] != self._stage[0]:
                self.sync.drop_buckets()
            self._stage = self._current_stage()

    @contextmanager
    def stage_kept(self) -> Iterator[None]:
        """On a resume, the checkpoint says what trains, and not the code that sets up the first stage."""
        state = self.freezing.state_dict()
        with self.param_groups.as_built():
            yield
        self.freezing.load_state_dict(state)

    def update(self, loaded: Loaded, number: int, with_metrics: bool, in_loop: bool = False) -> Totals:
        """Either the whole step happens, or none of it. A skipped step's totals are empty.

        `in_loop` says that an error ends the run, so that the random state before this step is needed only to save.
        """
        if self._is_staged:
            self._follow_stage()
        if not self.model.training and self.model not in self.freezing.in_eval_mode:
            self.train_mode()
        watch = self._watch if in_loop else None
        rollback = Rollback(self._with_buffers, self.device, watch.before_step() if watch else None)
        step = Step(self, loaded, number, with_metrics, rollback)
        if self.updater is not updaters.standard:
            rollback.keep_state(self.updater)
        try:
            with self.reporter.into(step.add_report):
                self.updater(step)
        except NonFiniteError as failure:
            self.lost_random_state = watch is not None and not watch.is_accurate()
            self._skip_or_stop(failure, rollback, number, loaded)
            step.totals = Totals()
        except BaseException:
            self.lost_random_state = watch is not None and not watch.is_accurate()
            rollback.restore()
            with memory_advice("trainer.micro_batch_size", max((part.size for part in loaded.parts), default=0)):
                raise
        else:
            if self.sync:
                self.sync.share_buffers()
                if self.group.any(bool(step.totals.metrics or step.totals.reports)):
                    terms, step.totals.terms = step.totals.terms, {}
                    step.totals = step.totals.over(self.group)
                    step.totals.terms = terms
            step.totals.num_samples, self._num_skipped_in_a_row = loaded.size, 0
            self.precision.count_good_step()
            if self._loose and self._loose.note_changes():
                self._loose = None
        if self.carried:
            self.carried.advance(loaded.size)
            if loaded.ends_epoch or not step.totals.num_samples:  # a skipped batch's state may hold the NaN
                self.carried.reset()
        if self._is_staged and self.updater is not updaters.standard:  # before the schedulers meet a group it added
            self._follow_stage()
        return step.totals

    def apply(self, optimizers: list[Optimizer], closure: Callable[[], Any] | None, rollback: Rollback) -> None:
        self.has_applied = True
        if self.updater is updaters.standard:  # nothing can turn out non-finite after this, so no copy is needed
            self.is_whole = False
            self.optimizers.step()
            return
        for optimizer in optimizers:
            if self.is_whole:
                rollback.keep_optimizer(optimizer)
            optimizer.step(*([closure] if closure else []))

    @contextmanager
    def collecting(self, hooks: OutputHooks) -> Iterator[None]:
        self.hooks = hooks
        try:
            with hooks.attached():
                yield
        finally:
            self.hooks = None

    def new_rollback(self) -> Rollback:
        return Rollback(self._with_buffers, self.device)

    def _skip_or_stop(self, failure: NonFiniteError, rollback: Rollback, number: int, loaded: Loaded) -> None:
        rollback.restore()
        if failure.what == "gradient" and self.precision.back_off():
            return
        limit = self.options.skip_limit
        skips = self.options.on_nonfinite == "skip" and self._num_skipped_in_a_row < limit
        problem = f"the {failure.what} is not finite at step {number}"
        if not skips or self.num_skipped < _MOST_SKIP_NOTES:
            problem += f": {failure.locate()}\nsamples: {listed(loaded.indices, 32)}"
            rollback.restore()
        if not skips and self.options.on_nonfinite == "stop":
            raise SharedError(f"{problem}\nCheck these samples, lower the rate, or set trainer.on_nonfinite=skip.")
        if not skips:
            raise SharedError(f"{problem}\nThe {limit} steps before it were skipped, which is trainer.skip_limit.")
        self.num_skipped += 1
        self._num_skipped_in_a_row += 1
        if self.num_skipped <= _MOST_SKIP_NOTES:
            note(f"skipped a step ({self.num_skipped} so far), because " + problem.replace("\n", "; "))

    def state_dict(self) -> dict[str, Any]:
        if self._is_staged:
            self._follow_stage()
        return {
            **self.optimizers.state_dict(),
            "scaler": self.precision.state_dict(),
            "updater": state_of(self.updater),
            "num_skipped": [self.num_skipped, self._num_skipped_in_a_row],
            "param_groups": self.param_groups.state_dict(),
            "freezing": self.freezing.state_dict(),
            "counts_tokens": self.objective.token_loss is not None,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.param_groups.load_state_dict(state.get("param_groups", {}))
        self.optimizers.load_state_dict(state)
        if "freezing" in state:
            self.freezing.load_state_dict(state["freezing"])
        self._stage = self._current_stage()
        if not state.get("counts_tokens"):  # a run keeps the arithmetic that it began with
            self.objective.token_loss = None
        self.precision.load_state_dict(state["scaler"])
        load_state(self.updater, state["updater"])
        self.num_skipped, self._num_skipped_in_a_row = state["num_skipped"]
