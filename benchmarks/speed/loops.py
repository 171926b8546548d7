"""Training loops written by hand."""

import math

import torch
from torch import nn

from benchmarks.speed.race import Clock
from benchmarks.speed.work import Work


def hand_tuned(work: Work, clock: Clock, guarded: bool = False) -> nn.Module:
    """A fused optimizer, batches sliced from tensors on the device, and no reading of the loss unless `guarded`."""
    optimizer, loader = work.optimizer(tuned=True), work.loader(tuned=True)
    scheduler, model, loss_of = work.scheduler(optimizer), work.model, work.loss
    parameters = list(model.parameters())
    if work.bf16:
        autocast = torch.autocast(torch.device(work.device).type, torch.bfloat16)
        model, loss_of = autocast(model), autocast(loss_of)
    clock.start()
    for _ in range(work.num_laps):
        for *inputs, target in loader:
            optimizer.zero_grad()
            loss = loss_of(model(*inputs), target)
            loss.backward()
            if work.clip:
                nn.utils.clip_grad_norm_(parameters, work.clip, foreach=True)
            # Sums cost a third of what `get_total_norm` does.
            if guarded and not math.isfinite(loss.item() + sum(one.grad.sum().item() for one in parameters)):
                raise FloatingPointError("the loss or a gradient is not finite")
            optimizer.step()
            if scheduler:
                scheduler.step()
        clock.lap()
    return work.model


def tutorial(work: Work, clock: Clock) -> nn.Module:
    """A DataLoader, the optimizer's defaults, and a running loss."""
    optimizer, loader = work.optimizer(tuned=False), work.loader(tuned=False)
    scheduler = work.scheduler(optimizer)
    clock.start()
    for _ in range(work.num_laps):
        running = 0.0
        for batch in loader:
            optimizer.zero_grad()
            loss = work.batch_loss(tuple(part.to(work.device) for part in batch))
            loss.backward()
            if work.clip:
                nn.utils.clip_grad_norm_(work.model.parameters(), work.clip)
            optimizer.step()
            if scheduler:
                scheduler.step()
            running += loss.item()
        print(f"loss {running / len(loader):.4f}")
        clock.trained()
        clock.lap(work.score() if work.validates else None)
    return work.model
