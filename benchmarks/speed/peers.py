"""Other trainers, as their tutorials write them or `tuned`. Each is imported only in the process that runs it.

A tuned one gets the hand-tuned loop's optimizer and batches, and neither logs, draws a bar nor saves.
"""

import sys
from importlib.metadata import Distribution
from typing import Any

import torch
from torch import Tensor, nn

from benchmarks.speed.race import Clock
from benchmarks.speed.work import Batch, Work, share


def _hide(*packages: str) -> None:
    """From here on, this process takes them for not installed."""
    sys.modules.update(dict.fromkeys(packages))
    from_name = Distribution.from_name
    Distribution.from_name = lambda name: from_name(f"hidden-{name}" if name in packages else name)


def lightning(work: Work, clock: Clock, tuned: bool) -> nn.Module:
    _hide("transformers", "scipy")  # Lightning imports them if it finds them, which would add to its memory
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self) -> None:
            super().__init__()
            self.model, self.tallies = work.model, []

        def training_step(self, batch: Batch) -> Tensor:
            loss = work.batch_loss(batch)
            if not tuned:
                self.log("train_loss", loss)
            return loss

        def configure_optimizers(self) -> Any:
            optimizer = work.optimizer(tuned)
            scheduler = work.scheduler(optimizer)
            return [optimizer], [{"scheduler": scheduler, "interval": "step"}] if scheduler else []

        def on_validation_start(self) -> None:
            clock.trained()
            self.tallies = []

        def validation_step(self, batch: Batch) -> None:
            self.tallies.append(work.batch_tally(batch))

        def on_train_epoch_start(self) -> None:
            if self.current_epoch:  # only now is the checkpoint of the epoch before written
                self.on_train_end()

        def on_train_end(self) -> None:
            clock.lap(share(self.tallies) if work.validates else None)

    device = torch.device(work.device)
    trainer = lightning.Trainer(
        max_epochs=work.num_laps,
        accelerator=device.type,
        devices=1,
        gradient_clip_val=work.clip,
        limit_val_batches=None if work.validates else 0,
        barebones=tuned,
    )
    loaders = work.loader(tuned), work.dev_loader() if work.validates else None
    work.optimizer(tuned)  # torch imports its compiler with the first one, and the others do so before the clock starts
    clock.start()
    trainer.fit(Module(), *loaders)
    return work.model


def transformers(work: Work, clock: Clock, tuned: bool) -> nn.Module:
    """Untuned, it keeps its own optimizer, schedule and clipping, and takes samples of one input."""
    from transformers import Trainer, TrainerCallback, TrainingArguments

    class Model(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = work.model

        def forward(self, inputs: Any, labels: Tensor) -> dict[str, Tensor]:
            output = self.model(*inputs) if tuned else self.model(inputs)
            return {"loss": work.loss(output, labels), "logits": output}

    class Samples(torch.utils.data.Dataset):
        def __len__(self) -> int:
            return len(work.train)

        def __getitem__(self, index: int) -> dict[str, Tensor]:
            return dict(zip(("inputs", "labels"), work.train[index], strict=True))

    class Batches:
        loader = work.loader(tuned)

        def __len__(self) -> int:
            return work.steps

        def __iter__(self) -> Any:
            return ({"inputs": inputs, "labels": target} for *inputs, target in self.loader)

    class Tuned(Trainer):
        def get_train_dataloader(self) -> Any:
            return Batches()

    class Laps(TrainerCallback):
        def on_epoch_end(self, *_: Any, **__: Any) -> None:
            clock.lap()

    options = {"save_strategy": "epoch", "learning_rate": 1e-3}
    optimizers = None, None
    if tuned:
        options = {"save_strategy": "no", "logging_strategy": "no", "disable_tqdm": True}
        options |= {"max_grad_norm": work.clip or 0, "logging_nan_inf_filter": False, "lr_scheduler_type": "constant"}
        optimizer = work.optimizer(tuned)
        optimizers = optimizer, work.scheduler(optimizer)
    arguments = TrainingArguments(
        "run",
        num_train_epochs=work.num_laps,
        per_device_train_batch_size=work.batch_size,
        use_cpu=work.device == "cpu",
        report_to="none",
        **options,
    )
    trainer = (Tuned if tuned else Trainer)(
        Model(), arguments, train_dataset=Samples(), callbacks=[Laps()], optimizers=optimizers
    )
    clock.start()
    trainer.train()
    return work.model


def accelerate(work: Work, clock: Clock, tuned: bool) -> nn.Module:
    from accelerate import Accelerator

    accelerator = Accelerator(cpu=work.device == "cpu")
    optimizer = work.optimizer(tuned)
    model, optimizer, loader, scheduler = accelerator.prepare(
        work.model, optimizer, work.loader(tuned), work.scheduler(optimizer)
    )
    clock.start()
    for _ in range(work.num_laps):
        for *inputs, target in loader:
            optimizer.zero_grad()
            accelerator.backward(work.loss(model(*inputs), target))
            if work.clip:
                accelerator.clip_grad_norm_(model.parameters(), work.clip)
            optimizer.step()
            if scheduler:
                scheduler.step()
        clock.lap()
    return work.model


def ignite(work: Work, clock: Clock, tuned: bool) -> nn.Module:
    """Untuned, it takes samples of one input, and neither a schedule nor clipping."""
    from ignite.engine import Engine, Events, create_supervised_trainer

    optimizer, loader = work.optimizer(tuned), work.loader(tuned)
    scheduler = work.scheduler(optimizer)

    def step(_: Engine, batch: Batch) -> None:
        optimizer.zero_grad()
        work.batch_loss(batch).backward()
        if work.clip:
            nn.utils.clip_grad_norm_(work.model.parameters(), work.clip, foreach=True)
        optimizer.step()
        if scheduler:
            scheduler.step()

    engine = Engine(step) if tuned else create_supervised_trainer(work.model, optimizer, work.loss, work.device)
    if not tuned:
        engine.add_event_handler(Events.ITERATION_COMPLETED(every=100), lambda: print(engine.state.output))
    engine.add_event_handler(Events.EPOCH_COMPLETED, lambda: clock.lap())
    clock.start()
    engine.run(loader, work.num_laps)
    return work.model


PEERS = {"Lightning": lightning, "transformers' Trainer": transformers, "Accelerate": accelerate, "Ignite": ignite}
