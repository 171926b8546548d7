"""Whether, in eval mode, a sample's output depends on anything but the sample."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from trainkit.data.survey.findings import Findings
from trainkit.engine.batches.batch import Batch, Caller
from trainkit.engine.devices.randomness import isolated
from trainkit.training.trainer import Trainer
from trainkit.workflows.check.model.outputs import differing, gap, named_tensors
from trainkit.workflows.check.model.trial import as_batch

BATCH_INDEPENDENCE = "whether samples affect each other"


def check_batch_independence(trainer: Trainer, samples: Sequence[Any], report: Findings) -> None:
    """Each sample among the others, against the same beside a copy of itself: some models cannot take just one."""
    samples, call = samples[: trainer.eval_loop.size], Caller(trainer.model)

    def run(batch: Batch, seed: int = 0) -> dict[str, Tensor]:
        """In float32, where rounding hides less."""
        with trainer.eval_loop.evaluating(), isolated(seed, device=trainer.device):
            return named_tensors(trainer.eval_loop.new_carried().follow(call, batch.to(trainer.device)))

    (whole,) = as_batch(trainer, samples).parts
    together = run(whole)
    if drawn := differing(together, run(whole, 1)):
        report.skip(BATCH_INDEPENDENCE, f"{drawn[0]} is random in eval mode")
        if whole.target is not None:
            fix = "Use nn.Dropout, or pass training=self.training to the function that draws."
            report.warn("random_in_eval", f"in eval mode, {drawn[0]} differs between two runs on one batch", fix)
        return
    if len(samples) < 2:
        report.skip(BATCH_INDEPENDENCE, "a batch holds one sample")
        return

    gaps: dict[str, float] = {}
    inputs = named_tensors(whole.inputs)
    for place, sample in enumerate(samples):
        (pair,) = as_batch(trainer, [sample, sample]).parts
        rows = _rows(inputs, named_tensors(pair.inputs), place, len(samples)).values()
        if all(any(torch.equal(*both) for both in ways) for ways in rows):  # `collate` may draw, as in masking
            for name, ways in _rows(together, run(pair), place, len(samples)).items():
                gaps[name] = max(gaps.get(name, 0), min(gap(*both) for both in ways))
    if not gaps:
        report.skip(BATCH_INDEPENDENCE, "no output has a row for each sample, or collate changes the samples")
        return
    report.model["independent"] = not any(gaps.values())
    if any(gaps.values()):
        name = max(gaps, key=gaps.__getitem__)
        report.warn(
            "depends_on_neighbours",
            f"in eval mode, a sample's {name} changes by up to {gaps[name]:.2g} with the other samples in its batch",
            "Mask the padding, and look for a mean, a softmax, a reshape or a recurrence over dimension 0"
            " (batch_first=True). Until then, scores depend on data.eval_batch_size.",
        )


def _rows(
    of_all: dict[str, Tensor], of_pair: dict[str, Tensor], place: int, size: int
) -> dict[str, list[tuple[Tensor, Tensor]]]:
    """One sample's row in both, without the padding that the others bring: cut off at the end, and at the start."""
    rows = {}
    for name in of_all.keys() & of_pair.keys():
        many, two = of_all[name], of_pair[name]
        if many.dim() == two.dim() > 0 and (len(many), len(two)) == (size, 2):
            sides = list(map(min, many.shape[1:], two.shape[1:]))
            cuts = (tuple(slice(side) for side in sides), tuple(slice(-side, None) for side in sides))
            rows[name] = [(many[place][cut], two[0][cut]) for cut in cuts]
    return rows
