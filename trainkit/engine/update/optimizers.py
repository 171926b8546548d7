"""The optimizers of a run and their schedulers: who owns which parameter, and what survives a resume."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from operator import methodcaller
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Adam, AdamW, Optimizer
from torch.optim.lr_scheduler import LambdaLR, ReduceLROnPlateau

from trainkit.engine.devices.dtensors import shard_optimizer_state
from trainkit.engine.devices.internals import fused_step, mark_as_stepped
from trainkit.errors import InputError, counted, listed, suggest
from trainkit.notes import note


def matching(globs: str | Sequence[str], names: Iterable[str], key: str) -> list[str]:
    """The parameters that the globs pick. A module's name stands for all that is in it."""
    every = list(names)
    picked: set[str] = set()
    for glob in [globs] if isinstance(globs, str) else globs:
        if not (found := _matches(glob, every)):
            hint = f"; did you mean '*.{glob}'?" if _matches(f"*.{glob}", every) else f" of {listed(every)}"
            raise InputError(f"{glob!r} matches no parameter{hint}", key)
        picked.update(found)
    return [name for name in every if name in picked]


def _matches(glob: str, names: list[str]) -> list[str]:
    return [name for name in names if fnmatchcase(name, glob) or fnmatchcase(name, f"{glob}.*")]


class Optimizers:
    def __init__(self, optimizers: Any, schedulers: Any, parameters: Mapping[str, Tensor]) -> None:
        given = optimizers if isinstance(optimizers, Mapping) else dict(enumerate(_as_list(optimizers)))
        self.named: dict[str, Optimizer] = {str(name): optimizer for name, optimizer in given.items()}
        self.all = list(self.named.values())
        if not self.all or not all(hasattr(optimizer, "param_groups") for optimizer in self.all):
            raise InputError("expected a torch optimizer, a list of them, or a dict of them by name", "optimizer")
        for optimizer in self.all:
            mark_as_stepped(optimizer)
        self.schedulers = _as_list(schedulers)
        self.plateaus = [s for s in self.schedulers if isinstance(s, ReduceLROnPlateau)]
        self._check_owners(parameters)
        self._configured = [_settings(optimizer) for optimizer in self.all]
        self._steps: list[Callable[[Optimizer], None]] = []

    def pick(self, which: str | Optimizer | None) -> list[Optimizer]:
        if isinstance(which, str) and which not in self.named:
            raise InputError(f"no optimizer has the name {which!r}; {suggest(which, self.named)}", "trainer.updater")
        return self.all if which is None else [self.named[which] if isinstance(which, str) else which]

    def parameters(self, which: str | Optimizer | None) -> list[Tensor]:
        picked = self.pick(which)
        return [
            p for optimizer in picked for group in optimizer.param_groups for p in group["params"] if p.requires_grad
        ]

    def step(self) -> None:
        """Of every optimizer, with gradients as a backward pass left them."""
        if not self._steps:
            self._steps = [fused_step if fuse(optimizer) else methodcaller("step") for optimizer in self.all]
        for step, optimizer in zip(self._steps, self.all, strict=True):
            step(optimizer)

    def choose_kernels_again(self) -> None:
        """After the groups have changed, so that the choice is the one that a resume would make."""
        self._steps = []

    def rates(self) -> dict[str, float]:
        """`lr` is the first group's. Where there are several, each also has a key of its own."""
        if len(self.all) == 1 == len(groups := self.all[0].param_groups) and groups[0].get("lr") is not None:
            return {"lr": float(groups[0]["lr"])}
        rates = {
            f"lr/{name}" + (f".{index}" if len(optimizer.param_groups) > 1 else ""): float(group["lr"])
            for name, optimizer in self.named.items()
            for index, group in enumerate(optimizer.param_groups)
            if group.get("lr") is not None
        }
        return dict(zip(["lr"], rates.values(), strict=False)) | (rates if len(rates) > 1 else {})

    def step_schedulers(self) -> None:
        """The rate follows the step, also past a skipped one."""
        for scheduler in self.schedulers:
            if scheduler not in self.plateaus:
                scheduler.step()

    def state_dict(self) -> dict[str, Any]:
        return {
            "optimizers": {name: optimizer.state_dict() for name, optimizer in self.named.items()},
            "schedulers": [scheduler.state_dict() for scheduler in self.schedulers],
            "configured": self._configured,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if list(state["optimizers"]) != list(self.named) or len(state["schedulers"]) != len(self.schedulers):
            raise InputError("cannot change on resume: the checkpoint has other optimizers or schedulers", "optimizer")
        for scheduler, saved in zip(self.schedulers, state["schedulers"], strict=True):
            if saved.get("total_steps") != scheduler.state_dict().get("total_steps", saved.get("total_steps")):
                was = f"{type(scheduler).__name__} was laid out for {saved['total_steps']} steps"
                raise InputError(f"{was}, so trainer.epochs and max_steps cannot change on resume", "scheduler")
        for name, optimizer in self.named.items():
            optimizer.load_state_dict(state["optimizers"][name])
            shard_optimizer_state(optimizer)
        self.choose_kernels_again()
        for scheduler, saved in zip(self.schedulers, state["schedulers"], strict=True):
            scheduler.load_state_dict(saved)
        replaced = {
            (name, index): self._apply_changes(name, index, *settings)
            for name, before, now in zip(self.named, state["configured"], self._configured, strict=True)
            for index, settings in enumerate(zip(before, now, strict=False))
        }
        for scheduler in self.schedulers:
            if isinstance(scheduler, LambdaLR):  # a function of the step, which a raised limit has stretched
                groups = scheduler.optimizer.param_groups
                for group, base, factor in zip(groups, scheduler.base_lrs, scheduler.lr_lambdas, strict=True):
                    group["lr"] = base * factor(scheduler.last_epoch)
        for (name, index), old in replaced.items():
            group = self.named[name].param_groups[index]
            for key, value in old.items():
                new, was = (f"{float(it):g}" if key == "lr" else it for it in (group[key], value))
                note(f"optimizer {name}, group {index}, goes on with {key} {new} in place of {was}")

    def _apply_changes(self, name: str, index: int, before: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
        """Loading an optimizer brings back its old settings, over those that it was just built with.

        Returns the values that it replaces. Of these, `lr` is the rate as a scheduler had left it.
        """
        optimizer = self.named[name]
        group = optimizer.param_groups[index]
        replaced = {key: group.get(key, before[key]) for key in sorted(now) if before.get(key, now[key]) != now[key]}
        for key in replaced:
            if key != "lr":
                group[key] = now[key]
                continue
            group["lr"] = now["lr"] * (group["lr"] / before["lr"] if before["lr"] else 1)
            if "initial_lr" in group:
                group["initial_lr"] = now["lr"]
            for scheduler in self.schedulers:
                if getattr(scheduler, "optimizer", None) is optimizer and hasattr(scheduler, "base_lrs"):
                    scheduler.base_lrs[index] = now["lr"]
        return replaced

    def _check_owners(self, parameters: Mapping[str, Tensor]) -> None:
        names = {id(parameter): name for name, parameter in parameters.items()}
        owners: dict[str, str] = {}
        for owner, optimizer in self.named.items():
            for parameter in (p for group in optimizer.param_groups for p in group["params"]):
                if id(parameter) not in names:
                    what = f"a parameter of shape {tuple(parameter.shape)} that is not the model's or its loss's"
                    raise InputError(f"holds {what}; build it from this model's parameters", "optimizer")
                name = names[id(parameter)]
                if name in owners:
                    raise InputError(f"{name} has two owners, {owners[name]} and {owner}; give it one", "optimizer")
                owners[name] = owner
        if idle := [name for name, p in parameters.items() if p.requires_grad and name not in owners]:
            note(f"no optimizer owns {counted(len(idle), 'trainable parameter')}, left unchanged: {listed(idle)}")


def fuse(optimizer: Optimizer) -> bool:
    """Switch `fused` on where it is safe and was left open. True if `fused_step` may then stand in for `step`.

    torch's fused kernel for Adam and AdamW is several times faster, and differs only in rounding.
    """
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


def _settings(optimizer: Optimizer) -> list[dict[str, Any]]:
    """Each group's options as they were given, before a scheduler changed the rate."""
    plain = (int, float, str, tuple, type(None))
    return [
        {key: value for key, value in group.items() if type(value) in (*plain, bool) and key != "initial_lr"}
        | ({"lr": float(group["initial_lr"])} if "initial_lr" in group else {})
        for group in optimizer.param_groups
    ]


def _as_list(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [] if given is None else [given]
