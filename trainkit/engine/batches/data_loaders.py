"""A torch DataLoader stands for its dataset and its way of batching. trainkit's own loaders do the loading."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

from torch import distributed
from torch.utils import data as torch_data
from torch.utils.data import DataLoader, IterableDataset, Subset, default_collate

from trainkit.engine.options import Batching
from trainkit.errors import InputError

_SET_BY_LOADER = ("batch_size", "batch_tokens", "shuffle", "drop_last", "sampler", "batch_sampler")


@dataclass(frozen=True)
class LoaderBatching(Batching):
    """With what only a DataLoader can say."""

    worker_init_fn: Callable[[int], None] | None = None
    convert: Callable[[Any], Any] | None = None  # set where each item is a whole batch, as with `batch_size=None`


def dataset_of(data: Any) -> Any:
    return _described(data)[0] if isinstance(data, DataLoader) else data


def unpacked(data: Any, given: Batching) -> tuple[Any, Batching]:
    """The dataset, and how to batch it. The options `workers` and `collate` go before a DataLoader's own."""
    if not isinstance(data, DataLoader):
        return data, given
    dataset, own = _described(data)
    context = data.multiprocessing_context
    own |= {
        "workers": given.workers or data.num_workers,
        "start_method": given.start_method or (context and context.get_start_method()),
        "worker_init_fn": data.worker_init_fn,
    }
    if data.batch_sampler is None:
        own |= {"collate": None, "convert": data.collate_fn}
    else:
        own["collate"] = given.collate or (None if data.collate_fn is default_collate else data.collate_fn)
    return dataset, LoaderBatching(**{field.name: getattr(given, field.name) for field in fields(Batching)} | own)


def unpacked_for_training(data: Any, given: Batching) -> tuple[Any, Batching]:
    """As `unpacked`, but an option that the DataLoader would overrule is a mistake."""
    dataset, batching = unpacked(data, given)
    for name in _SET_BY_LOADER if batching is not given else ():
        if getattr(given, name) not in (getattr(Batching, name), getattr(batching, name)):
            raise InputError("the DataLoader decides this; set it there, or pass its dataset", f"data.{name}")
    return dataset, batching


def _described(loader: DataLoader[Any]) -> tuple[Any, dict[str, Any]]:
    """The usual samplers become options, which need no list of indices and divide among processes."""
    dataset: Any = loader.dataset
    sampler, batch_sampler, size = loader.sampler, loader.batch_sampler, loader.batch_size or 1
    own = {name: getattr(Batching, name) for name in _SET_BY_LOADER}
    if batch_sampler is not None and loader.batch_size is None:
        return dataset, own | {"batch_sampler": batch_sampler}
    own |= {"batch_size": size, "drop_last": loader.drop_last, "shuffle": False}
    if isinstance(dataset, IterableDataset):
        return dataset, own
    if batch_sampler is None and isinstance(sampler, torch_data.BatchSampler):  # the dataset takes a list of indices
        return dataset, own | {"batch_sampler": sampler}
    if type(sampler) is torch_data.SequentialSampler and len(sampler) == len(dataset):
        return dataset, own
    is_shuffle = type(sampler) is torch_data.RandomSampler and not (sampler.replacement or sampler.generator)
    if is_shuffle and len(sampler) == len(sampler.data_source) == len(dataset):  # type: ignore[arg-type, attr-defined]
        return dataset, own | {"shuffle": True}
    if type(sampler) is torch_data.SubsetRandomSampler:
        return Subset(dataset, [int(index) for index in sampler.indices]), own | {"shuffle": True}
    if type(sampler) is torch_data.DistributedSampler and distributed.is_initialized() and batch_sampler is not None:
        return dataset, own | {"shuffle": sampler.shuffle, "batch_size": size * sampler.num_replicas}
    return dataset, own | {"sampler": sampler}


def with_dataset(loader: DataLoader[Any], part: Any, training: bool) -> DataLoader[Any]:
    """The same loader over a part of its dataset. Unless it is for `training`, it gives every sample, in order."""
    own = _described(loader)[1]
    return DataLoader(
        part,
        loader.batch_size and own["batch_size"],
        sampler=torch_data.RandomSampler(part) if training and own["shuffle"] else None,
        num_workers=loader.num_workers,
        collate_fn=loader.collate_fn,
        drop_last=training and loader.drop_last,
        worker_init_fn=loader.worker_init_fn,
        multiprocessing_context=loader.multiprocessing_context,
    )


def has_own_order(data: Any) -> bool:
    """Whether it is a DataLoader whose sampler names indices of the whole dataset."""
    own = _described(data)[1] if isinstance(data, DataLoader) else {}
    return own.get("sampler") is not None or own.get("batch_sampler") is not None
