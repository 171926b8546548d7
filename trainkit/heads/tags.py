"""From a score for each tag of each token to tags, and to spans."""

from collections.abc import Iterator, Sequence
from typing import Any

from torch import Tensor

from trainkit.engine.scoring.routing import parts_of
from trainkit.engine.scoring.shapes import as_tensors, misfit
from trainkit.heads.head import IGNORED, UNSEEN, Outcome, Pair, logits_of
from trainkit.heads.spans import spans_of


class TagHead:
    """A tag for each token. The `labels` may end in stand-ins for tags that train lacks, which are never predicted."""

    kind = "tags"

    def __init__(self, labels: Sequence[str], has_spans: bool) -> None:
        self.labels, self.has_spans = labels, has_spans
        self.num_tags = sum(not label.endswith(UNSEEN) for label in labels)

    def decode(self, output: Any, lengths: Sequence[int] | None = None) -> list[dict[str, Any]]:
        """For each token its tag, and the probability of every tag. Without `lengths`, padding counts as tokens.

        A model that decodes whole sequences gives those probabilities as `marginals`, since its logits hold its choice.
        """
        scores, names = logits_of(output), self.labels[: self.num_tags]
        marginals = parts_of(output).get("marginals")
        shares = (scores[..., : self.num_tags].float().softmax(-1) if marginals is None else marginals).cpu()
        return [
            {
                "prediction": tags[:length],
                "probabilities": [dict(zip(names, row, strict=False)) for row in rows[:length].tolist()],
            }
            for tags, rows, length in zip(
                self._tags(scores), shares, lengths or [scores.shape[1]] * len(scores), strict=True
            )
        ]

    def outcomes(self, output: Any, target: Tensor) -> Iterator[Outcome]:
        (scores, target), count = as_tensors(output, target), len(self.labels)
        if scores.dim() != 3 or scores.shape[:2] != target.shape or scores.shape[2] > count:
            raise misfit(scores, target, f"expected (batch, time, {count}) and (batch, time)")
        if not bool((((target >= 0) & (target < count)) | (target == IGNORED)).all()):
            raise misfit(scores, target, f"targets must be tags from 0 to {count - 1}, or {IGNORED}")
        for numbers, tags in zip(target.long().tolist(), self._tags(scores), strict=True):
            places = [place for place, number in enumerate(numbers) if number != IGNORED]
            true, predicted = [self.labels[numbers[place]] for place in places], [tags[place] for place in places]
            by_token = list(zip(true, predicted, strict=True))
            pairs = _span_pairs(true, predicted) if self.has_spans else by_token
            yield Outcome(true, predicted, sum(one != other for one, other in by_token), pairs)

    def _tags(self, scores: Tensor) -> list[list[str]]:
        return [[self.labels[number] for number in row] for row in scores[..., : self.num_tags].argmax(-1).tolist()]


def _span_pairs(*sides: Sequence[str]) -> list[Pair]:
    """The true and the predicted type of each stretch of tokens that either side takes for a span."""
    true, predicted = ({span[:2]: span.type or "span" for span in spans_of(tags)} for tags in sides)
    return [(true.get(ends), predicted.get(ends)) for ends in true | predicted]
