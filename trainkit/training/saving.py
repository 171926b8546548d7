"""What a checkpoint holds of a Trainer, and how it gets back in."""

from dataclasses import asdict, fields
from typing import Any

from trainkit.engine.batches.batch import map_tensors
from trainkit.engine.batches.data_loaders import dataset_of
from trainkit.engine.batches.datasets import length_of, state_of
from trainkit.engine.devices.dtensors import mesh_of
from trainkit.engine.devices.randomness import RandomState, seed_process
from trainkit.engine.options import Frozen
from trainkit.engine.protocols import attributes_of, load_state
from trainkit.engine.scoring.readout import readout_of
from trainkit.engine.storage.checkpoint import FORMAT, with_shards
from trainkit.engine.storage.resume_checks import check_changes, check_fingerprints
from trainkit.engine.storage.weights import load_weights
from trainkit.errors import InputError
from trainkit.notes import note
from trainkit.signature import signature_of
from trainkit.training.triggers import Limits
from trainkit.training.view import Provenance as Provenance
from trainkit.training.view import TrainerView


def provenance_of_objects(trainer: TrainerView) -> Provenance:
    train_step = trainer.train_step
    sections: dict[str, Any] = {"data": trainer.batching, "trainer": trainer.options}
    config = {
        "seed": trainer.seed,
        **{name: _plain(options) for name, options in sections.items()},
        "loss": {part.name: _described(part.component) for part in train_step.objective.parts},
        "metrics": {part.name: _described(part.component) for part in train_step.scoring.given},
        "optimizer": [{"type": type(optimizer).__name__} for optimizer in trainer.optimizers],
        "scheduler": list(map(_described, train_step.optimizers.schedulers)),
    }
    splits = {"train": trainer.train_set, "dev": dataset_of(trainer.dev_set)}
    lengths = {name: f"length {length_of(data)}" for name, data in splits.items() if data is not None}
    defaulted = {
        f"{name}.{f.name}" for name, it in sections.items() for f in fields(it) if getattr(it, f.name) == f.default
    }
    return Provenance(config, {"fingerprints": lengths}, defaulted)


def weights_checkpoint(trainer: TrainerView) -> dict[str, Any]:
    """Enough to score and to predict. It shares its tensors with the model."""
    readout = readout_of(trainer.model)
    return {
        "format": FORMAT,
        "model": trainer.model.state_dict(),
        "loss": trainer.train_step.objective.state_dict(),
        "attributes": trainer.scheduled_values.state_dict(),  # the format's name for them
        "config": trainer.provenance.config,
        "data": trainer.provenance.data,
        "step": trainer.step,
    } | ({"readout": readout.state_dict()} if readout else {})


def full_checkpoint(trainer: TrainerView) -> dict[str, Any]:
    """Every process must call it."""
    random = (trainer.random_state or RandomState(trainer.device)).state_dict()
    carried = state_of(trainer.train_step.carried)
    own = {"random": random, "updater": state_of(trainer.updater), "carried": carried} if trainer.rank else None
    resume = {  # "learner" and "feed" are the format's names for the TrainStep and the loader
        "progress": trainer.progress.state_dict(),
        "learner": trainer.train_step.state_dict(),
        "feed": trainer.loader and trainer.loader.state_dict(),
        "extensions": trainer.extension_list.state_dict(),
        "stop_trigger": state_of(trainer.stop_trigger),
        "random": random,
        "carried": carried,
        "other_processes": trainer.group.gather(map_tensors(lambda tensor: tensor.to("cpu"), own))[1:],
    }
    return weights_checkpoint(trainer) | {"resume": resume}


def saves_shards(trainer: TrainerView) -> bool:
    return trainer.options.sharded_checkpoints and trainer.group.is_sharded


def restore(trainer: TrainerView, checkpoint: dict[str, Any]) -> None:
    if "resume" not in checkpoint:
        raise InputError("this checkpoint holds weights alone, so no run can resume from it; use last.pt")
    changes = check_changes(checkpoint["config"], trainer.provenance.config, trainer.provenance.defaulted)
    check_fingerprints(checkpoint["data"]["fingerprints"], trainer.provenance.data["fingerprints"])
    checkpoint = with_shards(checkpoint, ("model", "loss", "resume"), mesh_of(trainer.model))
    state = checkpoint["resume"]
    load_weights(trainer.train_step.objective, trainer.scheduled_values, checkpoint)
    trainer.train_step.load_state_dict(state["learner"])
    trainer.progress.load_state_dict(state["progress"])
    if trainer.loader:
        trainer.loader.load_state_dict(state["feed"])
    trainer.extension_list.load_state_dict(state["extensions"])
    if state["stop_trigger"] is not None:
        load_state(trainer.stop_trigger, state["stop_trigger"])
    if isinstance(trainer.stop_trigger, Limits):  # it may have been raised or lowered
        trainer.progress.limit_reached = trainer.stop_trigger(trainer) and trainer.step > 0
    RandomState(trainer.device).load_state_dict(state["random"])
    others = state.get("other_processes", [])
    if trainer.rank:
        _restore_other_process(trainer, others)
    if len(others) + 1 != trainer.group.size:  # a launcher's number is in no config
        changes["trainer.processes"] = f"from {len(others) + 1} to {trainer.group.size}, so random numbers differ"
    _restore_carried(trainer, [process.get("carried") for process in (state, *others)], changes)
    for key, change in changes.items():
        note(f"{key} changed on resume, {change}")
        if key.startswith("extensions"):  # such as more patience: the old verdict no longer stands
            trainer.progress.stop_reason = None


def _restore_other_process(trainer: TrainerView, others: list[dict[str, Any]]) -> None:
    if len(others) != trainer.group.size - 1:
        seed_process(trainer.seed, trainer.rank, trainer.step)
        return
    RandomState(trainer.device).load_state_dict(others[trainer.rank - 1]["random"])
    load_state(trainer.updater, others[trainer.rank - 1]["updater"])


def _restore_carried(trainer: TrainerView, by_rank: list[Any], changes: dict[str, str]) -> None:
    if not (carried := trainer.train_step.carried):
        return
    carried.reset()
    if by_rank[0] and by_rank[0]["states"]:
        for key in sorted(changes.keys() & {"trainer.micro_batch_size", "trainer.processes"}):
            problem = "the model's carried state is saved for each part of a batch"
            raise InputError(f"cannot change in the middle of an epoch: {problem}; set it back", key)
        carried.load_state_dict(by_rank[trainer.rank], trainer.device)


def _described(thing: Any) -> dict[str, Any]:
    """Its name, and the numbers and texts that it keeps of its constructor's arguments."""
    if hasattr(thing, "__name__"):
        return {"type": thing.__name__}
    kind: Any = type(thing)
    kept = {name: getattr(thing, name, None) for name in signature_of(kind).options if name != "last_epoch"}
    return {"type": kind.__name__} | {name: v for name, v in kept.items() if type(v) in (bool, int, float, str)}


def _plain(options: Any) -> dict[str, Any]:
    """An object cannot be compared with one from another process, so only its presence is recorded."""
    return {
        name: _plain_value(value) for name, value in attributes_of(options).items() if name not in ("out", "writers")
    }


def _plain_value(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_plain_value, value))
    if isinstance(value, Frozen):
        return asdict(value)
    return value if isinstance(value, str | int | float | None) else "an object"
