"""One invocation of a run: taking its folder, resuming, pausing, and leaving it in order however it ends."""

import math
import os
import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from trainkit.config.save import config_text
from trainkit.durations import Duration
from trainkit.engine.devices.environment import describe_environment
from trainkit.engine.devices.group import SharedError, is_lost_peer
from trainkit.engine.devices.settings import tuned_allocator
from trainkit.engine.storage.checkpoint import is_sharded, storable, write_checkpoint
from trainkit.engine.storage.run_folder import RunFolder
from trainkit.engine.storage.sharded_save import check_shared
from trainkit.errors import InputError, Interrupted, RunError, counted, cut
from trainkit.files.layout import AVERAGED, CONFIG, SUMMARY
from trainkit.files.run_files import locked
from trainkit.files.writing import to_json, without_nan, write_text
from trainkit.notes import copied_to, note
from trainkit.signals import caught_signals
from trainkit.training.extension_list import ExtensionList, Placement
from trainkit.training.extensions.logging.log import Log
from trainkit.training.extensions.snapshot import Snapshot
from trainkit.training.extensions.testing import score_tests, yardsticks
from trainkit.training.saving import full_checkpoint, restore, weights_checkpoint
from trainkit.training.summary import Summary
from trainkit.training.view import TrainerView

Resume = bool | str | os.PathLike[str]


class Session:
    def __init__(self, trainer: TrainerView, extensions: ExtensionList, log: Log) -> None:
        self.trainer, self._extensions, self._log = trainer, extensions, log
        self.is_open = self.has_run = self._is_replacing = False
        self._folder: RunFolder | None = None  # set once it is this process's to write
        self._saves = False
        self._snapshot = Snapshot(trainer.options)
        self._exits = ExitStack()
        self._signals: list[int] = []
        self._deadline = math.inf
        self._source: Path | None = None  # the checkpoint that the state came from
        self._earlier_result: dict[str, Any] | None = None
        self._environment: dict[str, Any] = {}

    @contextmanager
    def running(self, resume: Resume = False, overwrite: bool = False) -> Iterator["Session"]:
        self._check_not_over()
        options, group = self.trainer.options, self.trainer.group
        with options.applied(), tuned_allocator(group.is_sharded), self._exits:
            if group.size > 1:  # DDP warns of channels-last weights that have a dimension of size 1
                self._exits.enter_context(warnings.catch_warnings())
                warnings.filterwarnings("ignore", "Grad strides do not match bucket view")
            try:
                self.open(resume, overwrite, catch_signals=True)
                self.has_run = True
                yield self
            except BaseException as error:
                if isinstance(error, Exception) and self.is_open:
                    self._save_after(error)
                self._leave(failing=True)
                self._record_failure(error)
                if isinstance(error, SharedError | Interrupted):
                    group.wait()  # a launcher ends them all once one has ended
                raise

    def open(self, resume: Resume = False, overwrite: bool = False, catch_signals: bool = False) -> None:
        trainer = self.trainer
        self._check_not_over()
        if resume and (overwrite or trainer.out is None or self.is_open):
            raise InputError("resume needs `out`, a Trainer that has not started, and no overwrite")
        if trainer.group.size == 1 and (trainer.options.processes or 1) > 1:
            fix = f"start the script with torchrun --nproc-per-node {trainer.options.processes}, or use trainkit.train"
            raise InputError(f"a Trainer starts no processes; {fix}", "trainer.processes")
        if catch_signals and trainer.out:
            self._signals = self._exits.enter_context(caught_signals())
        if self.is_open:
            return
        if trainer.validation:
            trainer.validation.dry_run(trainer)
        self._exits.enter_context(copied_to(self._log.keep_note))
        if trainer.out:
            self._take(RunFolder(trainer.out), resume, overwrite)
        if self._earlier_result is None:
            self.is_open = True
            with trainer.train_step.stage_kept() if self._source and trainer.step else nullcontext():
                self._extensions.initialize(trainer)
            if self._saves:
                storable(full_checkpoint(trainer))  # a refusal now costs no training
            if limit := trainer.options.max_time:
                self._deadline = time.monotonic() + Duration.parse(limit).amount
            trainer.progress.start_clock()

    def restored_from(self, path: Path) -> None:
        self._source = path
        if self.is_open:
            self._extensions.initialize(self.trainer)
            self._log.rewind(self.trainer)

    def must_pause(self) -> bool:
        if self._is_replacing and self.trainer.step:
            self._let_go_of_old_run()
        self._snapshot.finish(only_if_written=True)
        return self.trainer.group.any(bool(self._signals) or time.monotonic() >= self._deadline)

    def conclude(self, by_hand: bool = False) -> dict[str, Any]:
        trainer = self.trainer
        if self._earlier_result is not None:
            return self._earlier_result
        trainer.progress.stop_clock()
        if self._saves:
            self._let_go_of_old_run()
            self._snapshot(trainer)
            self._snapshot.finish()
        if trainer.out and (signal := trainer.group.first_of(next(iter(self._signals), None))):
            raise Interrupted(signal, trainer.out)
        is_finished = trainer.progress.is_over or by_hand
        if trainer.progress.stop_reason:
            note(f"stopped at step {trainer.step}: {trainer.progress.stop_reason}")
        elif not is_finished:
            note(f"paused at step {trainer.step}: trainer.max_time is up")
        if trainer.totals.num_samples and not trainer.train_step.has_applied:
            note("the updater never called step.apply(), so no optimizer took a step that trainkit knows of")
        if trainer.train_step.num_skipped:
            note(f"skipped {counted(trainer.train_step.num_skipped, 'step')} whose loss or gradient was not finite")
        if trainer.out and self._extensions.stand_ins and not trainer.best:
            with self._extensions.evaluating():
                write_checkpoint(trainer.out / AVERAGED, weights_checkpoint(trainer), group=trainer.group)
        result = self._result(score_tests(trainer, self._log.say) if is_finished else None)
        further = yardsticks(trainer, self._log.say) if is_finished else {}
        self._log.result = result if is_finished else None
        self._leave(failing=False)
        self._write_summary("finished" if is_finished else "interrupted", result | further)
        trainer.group.wait()
        return result

    def _let_go_of_old_run(self) -> None:
        self._is_replacing = False
        if self._folder:
            self._folder.end_replacing()

    def _check_not_over(self) -> None:
        if self.has_run and not self.is_open:
            raise RuntimeError("this Trainer has already run; build a new one, and run(resume=True) to go on")

    def _take(self, folder: RunFolder, resume: Resume, overwrite: bool) -> None:
        """Nothing in the folder changes until the run is known to be able to start."""
        trainer, group = self.trainer, self.trainer.group
        is_copy = not isinstance(resume, bool) and Path(resume).resolve() != folder.path.resolve()
        source = RunFolder(Path(resume)) if is_copy and not isinstance(resume, bool) else folder
        continues = self._source is not None and self._source.resolve().is_relative_to(folder.path.resolve())

        def look() -> tuple[Path, dict[str, Any]] | None:
            self._exits.enter_context(locked(folder.path))
            folder.check_contents(trainer.options.best_name, overwrite or continues or bool(resume and not is_copy))
            if is_copy and not source.holds_run():
                raise InputError(f"{source.path} holds no run to resume")
            if is_copy:
                copying.enter_context(source.locked_if_used())
            return source.resumable() if resume else None

        with ExitStack() as copying:
            last = group.from_first(look)
            if trainer.options.sharded_checkpoints or (last and is_sharded(last[1])):
                check_shared(folder.path, group)
            if last:
                restore(trainer, last[1])
                self._source, self._snapshot.saved_step = last[0], trainer.step
                if trainer.progress.is_over and not is_copy:
                    self._earlier_result = group.from_first(lambda: self._finished_result(folder))
                    if self._earlier_result:
                        return
            if group.is_first:
                if last:
                    if is_copy:
                        folder.copy_from(source)
                    folder.set_aside_damaged(last[0].name)
                    note(f"resuming from step {trainer.step}, saved in {last[0]}")
                elif overwrite and folder.holds_run():
                    folder.begin_replacing()
                    self._is_replacing = True
                elif not continues:
                    if resume and folder.holds_run():
                        note(f"{folder.path} holds no save, so its run starts from the beginning")
                    folder.clear()
                self._folder, self._environment = folder, describe_environment(trainer.device, group.size)
        self._write_summary("running", self._result(None))
        if self._folder and "model" in trainer.provenance.config:
            write_text(folder.path / CONFIG, config_text(trainer.provenance.config))
        self._extensions.add(self._snapshot, Placement())
        self._saves = True

    def _finished_result(self, folder: RunFolder) -> dict[str, Any] | None:
        summary, progress = folder.summary(), self.trainer.progress
        if summary.get("status") != "finished" or summary.get("steps") != progress.step:
            return None
        why = progress.stop_reason or "raise trainer.epochs or trainer.max_steps to go on"
        note(f"nothing to do: {folder.path} finished at step {progress.step}; {why}")
        return Summary(out=str(folder.path), **{key: summary.get(key) for key in ("steps", "best", "test")})

    def _leave(self, failing: bool) -> None:
        trainer = self.trainer
        trainer.progress.stop_clock()
        if trainer.loader:
            trainer.loader.close()
        trainer.eval_loop.close()
        self.is_open = False
        self._extensions.finalize(trainer, failing)

    def _save_after(self, error: Exception) -> None:
        """Only a state that was at a resume point is worth keeping over the last one saved."""
        trainer = self.trainer
        if not isinstance(error, InputError | RunError):
            error.add_note(f"at step {trainer.step + trainer.train_step.is_whole}" if self.has_run else "before step 1")
        if trainer.group.is_sharded and "DTensor" in str(error):
            error.add_note("under fsdp, weights are whole only while their block is called by the model; or use ddp")
        are_together = trainer.group.size == 1 or isinstance(error, SharedError)
        if self._saves and trainer.train_step.lost_random_state:
            note("nothing more is saved: the model began to draw from `random` or NumPy only in its last steps")
        elif self._saves and self.has_run and trainer.train_step.is_whole and are_together:
            try:
                self._snapshot(trainer)
                self._snapshot.finish()
            except Exception as second:
                if str(second) != str(error):
                    note(f"the last state could not be saved: {second}")

    def _record_failure(self, error: BaseException) -> None:
        trainer, is_mistake = self.trainer, isinstance(error, InputError)
        if self._folder and self._is_replacing and not trainer.step:
            self._folder.end_replacing(rollback=True)
            note(f"the run that was in {self._folder.path} is still there")
        elif self._folder and is_mistake and not trainer.step and self._source is None:
            self._folder.discard()  # so that the corrected command needs no --overwrite
        elif self._folder:
            with suppress(RunError):  # on a full disk, the first error is the one to show
                if isinstance(error, Exception):
                    self._write_summary("failed", self._result(None), _cause(error))
                else:
                    self._write_summary("interrupted", self._result(None))

    def _result(self, test: Any) -> dict[str, Any]:
        trainer = self.trainer
        out, best = trainer.out and str(trainer.out), trainer.best and trainer.best.result
        return Summary(without_nan({"out": out, "steps": trainer.step, "best": best, "test": test}))

    def _write_summary(self, status: str, result: dict[str, Any], error: str | None = None) -> None:
        trainer = self.trainer
        if self._folder:
            summary = result | {
                "status": status,
                "error": error,
                "stop_reason": trainer.progress.stop_reason,
                "elapsed": round(trainer.elapsed_time, 3),
                "skipped_steps": trainer.train_step.num_skipped,
                "best_name": trainer.options.best_name,
                "monitor": trainer.validation and asdict(trainer.validation.watch),
                "fingerprints": trainer.provenance.data["fingerprints"],
            }
            write_text(self._folder.path / SUMMARY, to_json(summary | self._environment, indent=2) + "\n")


def _cause(error: Exception) -> str:
    kind = "" if isinstance(error, InputError | RunError) else f"{type(error).__name__}: "
    return "another process has ended" if is_lost_peer(error) else cut(kind + " ".join(str(error).split()))
