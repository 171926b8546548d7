"""The blocks of a model: what FSDP gathers at one time, and what activation checkpointing computes again."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from trainkit.engine.devices.settings import onednn
from trainkit.engine.options import Globs
from trainkit.engine.update.rollback import Rollback
from trainkit.errors import InputError, listed

_SMALLEST_SHARDED = 100_000  # parameters; below it, gathering a block by itself costs more than its memory is worth


def find_blocks(model: nn.Module, globs: Globs | None) -> dict[str, nn.Module]:
    """The outermost modules whose path or class matches. By default, the members of a ModuleList or Sequential."""
    modules = {path: m for path, m in model.named_modules() if path and type(m).forward is not nn.Module.forward}
    patterns = [globs] if isinstance(globs, str) else globs or []
    picked: set[str] = set()
    for glob in patterns:
        found = {path for path, m in modules.items() if fnmatchcase(path, glob) or type(m).__name__ == glob}
        if not found:
            raise InputError(f"no module has the path or class {glob!r}; there are {listed(modules)}", "trainer.blocks")
        picked |= found
    for path, module in () if patterns else modules.items():
        holder = model.get_submodule(path.rpartition(".")[0])
        # A bare layer in a ModuleList may be there for its weights alone, and never be called.
        is_listed = isinstance(holder, nn.ModuleList) and list(module.children())
        if (is_listed or isinstance(holder, nn.Sequential)) and list(module.parameters()):
            picked.add(path)
    blocks: dict[str, nn.Module] = {}
    for path, module in modules.items():
        if path in picked and not any(path.startswith(f"{outer}.") for outer in blocks):
            blocks[path] = module
    return blocks


def blocks_to_shard(model: nn.Module, globs: Globs | None) -> list[nn.Module]:
    """A block that shares a weight with the outside is left to the model, which is sharded as one more block."""

    def uses(module: nn.Module) -> Counter[int]:
        return Counter(id(parameter) for _, parameter in module.named_parameters(remove_duplicate=False))

    everywhere, least = uses(model), 1 if globs else _SMALLEST_SHARDED
    return [
        block
        for block in find_blocks(model, globs).values()
        if sum(parameter.numel() for parameter in block.parameters()) >= least
        and all(count == everywhere[key] for key, count in uses(block).items())
    ]


def checkpoint_activations(model: nn.Module, globs: Globs | None, device: torch.device) -> None:
    blocks = find_blocks(model, globs)
    if not blocks:
        problem = "the model has no ModuleList or Sequential of layers; name its blocks in trainer.blocks"
        raise InputError(problem, "trainer.activation_checkpointing")
    for block in blocks.values():
        block.forward = partial(_checkpointed, block.forward, block, device)


def _checkpointed(forward: Callable[..., Any], block: nn.Module, device: torch.device, /, *args: Any, **kw: Any) -> Any:
    if not torch.is_grad_enabled():
        return forward(*args, **kw)
    contexts = nullcontext(), _Again(block, device)
    function = partial(forward, **kw)
    return checkpoint(function, *args, use_reentrant=False, preserve_rng_state=False, context_fn=lambda: contexts)


class _Again:
    """The second pass uses the same kernels and random numbers as the first, and moves no running statistics."""

    def __init__(self, block: nn.Module, device: torch.device) -> None:
        self.block, self.device = block, device
        self.before, self.uses_onednn = Rollback(block.modules(), device), bool(torch.backends.mkldnn.enabled)

    def __enter__(self) -> None:
        self.exits = ExitStack()
        self.exits.callback(Rollback(self.block.modules(), self.device).restore)
        self.exits.enter_context(onednn(self.uses_onednn))
        self.before.restore()

    def __exit__(self, *error: Any) -> None:
        self.exits.close()
