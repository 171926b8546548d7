"""Adam and AdamW through torch's fused kernel, which is several times faster and differs only in rounding."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Adam, AdamW, Optimizer


def fuse(optimizer: Optimizer) -> bool:
    """Switch `fused` on where it is safe and was left open. True if `fused_step` may then stand in for `step`."""
    if type(optimizer) not in (Adam, AdamW) or not all(map(_suits, optimizer.param_groups)):
        return False
    for group in optimizer.param_groups:
        group["fused"] = True
        for parameter in group["params"]:
            if state := optimizer.state.get(parameter):
                state["step"] = state["step"].to(parameter.device, torch.float32)
                for name in ("exp_avg", "exp_avg_sq"):
                    if state[name].stride() != parameter.stride():
                        state[name] = torch.empty_like(parameter).copy_(state[name])
    return True


def _suits(group: dict[str, Any]) -> bool:
    is_wanted = group["fused"] or (group["fused"] is None and group["foreach"] is None)
    is_plain = not any(group[name] for name in ("amsgrad", "capturable", "differentiable"))
    has_numbers = not any(isinstance(value, Tensor) for value in (group["lr"], *group["betas"]))
    kinds = {(p.device, p.dtype) for p in group["params"]}
    return is_wanted and is_plain and has_numbers and len(kinds) == 1 and all(map(_is_dense, group["params"]))


def _is_dense(parameter: Tensor) -> bool:
    """The kernel walks through memory, so a parameter, its gradient and its state must be laid out alike."""
    if type(parameter) is not nn.Parameter or parameter.layout is not torch.strided:
        return False
    is_packed = parameter.is_contiguous() or parameter.is_contiguous(memory_format=torch.channels_last)
    return is_packed and parameter.dtype is torch.float32 and (parameter.is_cpu or parameter.is_cuda)
