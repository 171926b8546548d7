"""Written texts against their references, of which each may have several."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Annotated, Any, Literal

from trainkit.engine.scoring.metrics import MetricTotals
from trainkit.registry import register
from trainkit.signature import about

References = Sequence[Sequence[str]]


@register("metric", "exact_match")
class ExactMatch:
    """The share of written texts that equal one of their references, whatever the spaces between words."""

    higher_is_better = scores_texts = True

    def update(self, texts: Sequence[str], references: References) -> MetricTotals:
        right = sum(text.split() in map(str.split, given) for text, given in zip(texts, references, strict=True))
        return {"right": right, "count": len(texts)}

    def compute(self, totals: MetricTotals) -> float:
        return float(totals["right"] / totals["count"])


@register("metric", "token_error_rate")
class TokenErrorRate:
    """The edits that turn each written text into its nearest reference, over the tokens of those references."""

    higher_is_better, scores_texts = False, True

    def __init__(self, characters: Annotated[bool, about("count characters in place of words")] = False) -> None:
        self.characters = characters

    def update(self, texts: Sequence[str], references: References) -> MetricTotals:
        from rapidfuzz.distance import Levenshtein

        split = str if self.characters else str.split
        nearest = [
            min((Levenshtein.distance(split(text), split(one)), len(split(one))) for one in given)
            for text, given in zip(texts, references, strict=True)
        ]
        return {"edits": sum(edits for edits, _ in nearest), "tokens": sum(length for _, length in nearest)}

    def compute(self, totals: MetricTotals) -> float:
        return float(totals["edits"] / totals["tokens"])


class _Sacrebleu:
    higher_is_better = scores_texts = True
    scorer: Any

    def update(self, texts: Sequence[str], references: References) -> MetricTotals:
        return {"texts": list(texts), "references": list(map(list, references))}

    def compute(self, totals: MetricTotals) -> float:
        """sacrebleu takes every text's first reference, then every second one, with None where there is none."""
        return float(self.scorer.corpus_score(totals["texts"], list(zip_longest(*totals["references"]))).score)


@register("metric", "bleu")
class Bleu(_Sacrebleu):
    """BLEU (Papineni et al. 2002) from 0 to 100, by sacrebleu."""

    def __init__(
        self,
        tokenize: Annotated[Literal["13a", "intl", "zh", "char", "none"], about("zh is for Chinese")] = "13a",
        lowercase: bool = False,
    ) -> None:
        from sacrebleu.metrics.bleu import BLEU

        self.scorer = BLEU(lowercase, force=True, tokenize=tokenize)


@register("metric", "chrf")
class Chrf(_Sacrebleu):
    """chrF (Popović 2015), the F-score of character n-grams, from 0 to 100, by sacrebleu."""

    def __init__(self, word_order: Annotated[Literal[0, 1, 2], about("2 gives chrF++")] = 0) -> None:
        from sacrebleu.metrics.chrf import CHRF

        self.scorer = CHRF(word_order=word_order)
