"""Builds the objects of a checked config."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, cast

import torch
from torch import nn

from trainkit.assembly.checking.experiment import check_config
from trainkit.assembly.classes import class_counts, prepare_judging
from trainkit.assembly.default_model import HasRecipe, model_for_weights, recipe_of
from trainkit.assembly.earlier import EarlierRun
from trainkit.assembly.optimizing import build_optimizers
from trainkit.assembly.samplers import SAMPLERS, build_samplers
from trainkit.assembly.scores import build_scores, check_dev_for_decisions, component_name
from trainkit.assembly.size import built_if_it_fits
from trainkit.assembly.spec import Experiment, Facts, Spec, built
from trainkit.config.node import Node
from trainkit.config.save import flattened, is_credential
from trainkit.data.encoder import AdaptsDefaults, BringsEncoder, TakesEncoder
from trainkit.data.task import (
    BringsExtensions,
    Collates,
    Declared,
    FitsDefaults,
    HasFolds,
    Prepares,
    Task,
    groups_of,
    head_of,
)
from trainkit.engine.batches.data_loaders import dataset_of, unpacked_for_training
from trainkit.engine.batches.loader import make_loader
from trainkit.engine.devices.group import ALONE, Group, join
from trainkit.engine.devices.hardware import pick_device, place
from trainkit.engine.devices.hollow import built_by_first
from trainkit.engine.devices.randomness import seed_all
from trainkit.engine.options import Batching, TrainerOptions
from trainkit.engine.scoring.eval_loop import Answerer
from trainkit.engine.scoring.objective import Objective, has_own_loss
from trainkit.engine.scoring.routing import Routed
from trainkit.errors import InputError, listed
from trainkit.generation.task import HasReferences, answer
from trainkit.losses import CLASS_COUNTS
from trainkit.notes import note
from trainkit.training.extension_list import Preparation
from trainkit.training.saving import Provenance
from trainkit.training.trainer import Trainer


@contextmanager
def located(root: Node) -> Iterator[None]:
    """Adds the file and line to an error that names a key."""
    try:
        yield
    except InputError as error:
        if error.key is None:
            raise
        raise InputError(root.nearest(error.key).problem(error.key, error.message)) from error


def build_task(experiment: Experiment) -> Task:
    task: Task = experiment["data"].build(Facts({}))
    if fold := experiment["data"].extras["fold"].value:
        if not isinstance(task, HasFolds):
            raise InputError(f"{experiment['data'].type} cannot be cut into folds; it lacks hold_out_fold", "data.type")
        task.hold_out_fold(fold)
    if not hasattr(task, "splits"):
        name = experiment["data"].type
        raise InputError(f"{name} is no task; for a dataset write {{type: dataset, train: {{type: ...}}}}", "data.type")
    if model := model_with_encoder(experiment):
        if not isinstance(task, TakesEncoder):
            problem = f"{model.type} is for the tasks that read texts or images, and not for {experiment['data'].type}"
            raise InputError(f"{problem}; for a table's columns, set data.text_encoder or data.image_encoder", "model")
        options = {name: setting.value for name, setting in model.settings.items()}
        task.encoder = cast(BringsEncoder, model.factory).encoder_for(options, **task.needs)
    return task


def batching_options(experiment: Experiment, task: Task, facts: Facts) -> dict[str, Any]:
    """But for the samplers, which only training needs."""
    given = {name: it for name, it in experiment["data"].extras.items() if name not in (*SAMPLERS, "fold")}
    options = built(given, facts, "data")
    return options | {"collate": options.get("collate") or (task.collate if isinstance(task, Collates) else None)}


def build_scored_model(
    experiment: Experiment, facts: Facts, task: Task, check_size: bool = False, group: Group = ALONE
) -> tuple[nn.Module, Any, list[Routed]]:
    """The model, its loss and its metrics. Of the `group`, the first process alone gets the model's weights."""
    spec = experiment["model"]
    for name in spec.options:
        if name not in spec.settings or spec.settings[name].is_default:
            facts.get(name)  # now, as the data cannot be read on the meta device
    used = dict(facts.used)

    def build() -> Any:
        seed_all(experiment.seed)
        facts.used = dict(used)  # as an earlier call may have changed them
        return spec.build(facts)

    given = {name: setting.value for name, setting in spec.settings.items() if not setting.is_default}
    is_built_in = spec.is_built_in and not model_with_encoder(experiment)
    checked = partial(built_if_it_fits, build, is_built_in, given) if check_size and group.is_first else build
    model = built_by_first(checked, group) if group.size > 1 else checked()
    if not isinstance(model, nn.Module):
        raise InputError(f"{experiment['model'].type} gave a {type(model).__name__}, not a torch.nn.Module", "model")
    if has_own_loss(model) and "loss" not in experiment.root.value:
        experiment.specs["loss"] = None  # the task's default gives way
    return model, *build_scores(experiment, facts, model, head_of(task))


def fitted_task(experiment: Experiment, resumed_data: dict[str, Any] | None = None) -> Task:
    """`resumed_data` is a checkpoint's `data`, whose state is used as it was fitted."""
    if threads := experiment.option("threads"):
        torch.set_num_threads(threads)
    task = build_task(experiment)
    if model := model_with_encoder(experiment):
        given = [experiment["data"].settings[name] for name in Declared.by(task).encoder_options]
        if idle := [f"data.{one.option.name}" for one in given if one.value != one.option.default]:
            note(f"{model.type} brings its own preprocessing, which has no use for {listed(idle)}")
    if resumed_data and "state" in resumed_data:
        task.load_state_dict(resumed_data["state"])
    elif not resumed_data and (earlier := EarlierRun.of(experiment, build_task)):
        earlier.fit(task, experiment)
    else:
        task.fit()
    return task


def build_trainer(experiment: Experiment, resumed: dict[str, Any] | None, task: Task | None = None) -> Trainer:
    """`resumed` has a checkpoint's `model`, `config` and `data`. `task` is from `fitted_task`, if at hand."""
    began_with, resumed_data = (resumed["config"], resumed["data"]) if resumed else ({}, None)
    task = fitted_task(experiment, resumed_data) if task is None else task
    earlier = None if resumed_data else EarlierRun.of(experiment, build_task)
    tensor_names = resumed["model"] if resumed else earlier.tensor_names if earlier else []
    experiment = _with_fitted_defaults(experiment, task, tensor_names)
    experiment["data"].forget_new_options(began_with.get("data"))
    datasets = {split: task.dataset(split) for split in task.splits}
    train, dev = datasets.pop("train"), datasets.pop("dev", None)
    check_dev_for_decisions(experiment, head_of(task), dev is not None)
    prepare_judging(experiment, task, train, dev, began_with)

    facts = Facts(task.facts())
    began_from = (resumed_data or {}).get("facts", {}).get("first_facts")
    facts.add(first_facts=earlier.first_facts(task) if earlier else began_from)
    batching = batching_options(experiment, task, facts) | build_samplers(experiment, facts, dataset_of(train))
    limits = TrainerOptions(**{name: experiment.option(name) for name in ("epochs", "max_steps", "max_time")})
    steps_per_epoch = make_loader(*unpacked_for_training(train, Batching(**batching)), experiment.seed).steps_per_epoch
    facts.add(steps_per_epoch=steps_per_epoch, total_steps=limits.total_steps(steps_per_epoch))
    facts.add(**{CLASS_COUNTS: partial(class_counts, dataset_of(train), batching.get("target", -1))})

    has_shards = experiment.option("sharded_checkpoints") and experiment.option("strategy") == "fsdp"
    group = join() if has_shards else ALONE
    model, loss, metrics = build_scored_model(experiment, facts, task, not resumed, group)
    objective = Objective(model, loss)
    moved = [model] if group.size == 1 else []  # FSDP moves it a block at a time
    for module in (*moved, *objective.modules.values()):  # some optimizers make their state at once
        place(module, pick_device(experiment.option("device")))
    optimizers, schedulers, places = build_optimizers(
        experiment.all("optimizer"), experiment.specs["scheduler"], objective.named_parameters(with_ties=True), facts
    )
    options = built(experiment["trainer"].settings, facts, "trainer") | {
        "init_from": earlier and earlier.weights_for(task)
    }
    extensions = [
        (spec.build(facts), built(spec.extras, facts, spec.key), spec) for spec in experiment.all("extensions")
    ]
    trainer = Trainer(
        model,
        optimizers,
        train,
        dev=dev,
        test=datasets["test"] if list(datasets) == ["test"] else datasets or None,
        loss=loss,
        metrics=metrics,
        scheduler=schedulers,
        seed=experiment.seed,
        **batching,
        **options,
    )
    trainer.train_step.param_groups.places = places
    trainer.eval_loop.answer = answerer_of(task, trainer.batching, trainer.options)
    for name, extension in task.extensions().items() if isinstance(task, BringsExtensions) else ():
        trainer.extend(extension, name=name)
    if isinstance(task, Prepares):
        trainer.extend(Preparation(task.prepare))
    for extension, placement, spec in extensions:
        name = placement.pop("name", None) or component_name("extension", spec, extension)
        trainer.extend(extension, name=name, **placement)
    fingerprints = {split: task.fingerprint(split) for split in task.splits}
    data = {"state": task.state_dict(), "facts": facts.used, "fingerprints": fingerprints}
    defaulted = {key for section in experiment.specs for spec in experiment.all(section) for key in spec.defaulted()}
    config = experiment.saved(facts.offered)
    # Labels that look like credentials, which older checkpoints left out.
    defaulted |= {key for key, value in flattened(config).items() if is_credential(key.rpartition(".")[2], value)}
    trainer.provenance = Provenance(config, data, defaulted, head=head_of(task), dev_groups=groups_of(task, "dev"))
    return trainer


def answerer_of(task: Task, batching: Batching, options: TrainerOptions) -> Answerer | None:
    size = batching.eval_batch_size or options.micro_batch_size
    return partial(answer, task, size) if isinstance(task, HasReferences) else None


def model_with_encoder(experiment: Experiment) -> Spec | None:
    """See `data/encoder.py`."""
    return next((spec for spec in experiment.all("model") if isinstance(spec.factory, BringsEncoder)), None)


def _with_fitted_defaults(experiment: Experiment, task: Task, tensor_names: Collection[str]) -> Experiment:
    """The fitted task's, then the model's. `tensor_names` are of the weights that the run goes on from."""
    if not isinstance(task, FitsDefaults):
        return experiment
    defaults = task.fitted_defaults() | model_for_weights(Declared.by(task), tensor_names)
    if isinstance(task, TakesEncoder) and isinstance(task.encoder, AdaptsDefaults):
        defaults = task.encoder.adapt_defaults(defaults)
    check = partial(check_config, experiment.root, experiment.trust_code)
    experiment = check(fitted=defaults)
    if isinstance(model := experiment["model"].factory, HasRecipe):
        return check(fitted=defaults | recipe_of(model, task.facts(), experiment.root))
    return experiment
