"""Tensors that FSDP has split among processes: putting them together, and splitting saved ones again."""

import sys
from typing import Any

from torch import Tensor, nn
from torch.optim import Optimizer


def is_shard(value: Any) -> bool:
    module = sys.modules.get("torch.distributed.tensor")  # slow to import, and there are none without it
    return module is not None and isinstance(value, module.DTensor)


def is_split_by_rows(value: Any) -> bool:
    """As FSDP splits."""
    return is_shard(value) and [one.is_shard(0) for one in value.placements] == [True]


def own_rows(count: int, mesh: Any) -> range:
    """Those that FSDP gives this process. Without a mesh, all."""
    rank, size = (0, 1) if mesh is None else (mesh.get_local_rank(), mesh.size())
    each = -(-count // size)
    return range(min(rank * each, count), min((rank + 1) * each, count))


def from_own_rows(rows: Tensor, like: Tensor, mesh: Any) -> Tensor:
    from torch.distributed.tensor import DTensor, Shard

    return DTensor.from_local(rows.to(mesh.device_type), mesh, [Shard(0)], shape=like.shape, stride=like.stride())


def mesh_of(model: nn.Module) -> Any:
    """None unless FSDP has split it."""
    return next((shard.device_mesh for shard in filter(is_shard, model.parameters())), None)  # type: ignore[attr-defined]


def whole(tensor: Any) -> Any:
    """Every process must call it."""
    return tensor.full_tensor() if is_shard(tensor) else tensor


def shard_like(model: Any, saved: Any) -> Any:
    """This process's part of a tensor that every process has whole."""
    if not is_shard(model) or is_shard(saved) or not isinstance(saved, Tensor) or saved.shape != model.shape:
        return saved
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(saved, model.device_mesh, model.placements, src_data_rank=None)


def shard_optimizer_state(optimizer: Optimizer) -> None:
    for parameter in (p for group in optimizer.param_groups for p in group["params"] if is_shard(p)):
        if state := optimizer.state.get(parameter):
            state.update({key: shard_like(parameter, value) for key, value in state.items()})
