"""What `trainkit check` finds in texts: unknown tokens, and texts that are cut."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from trainkit.data.columns.text.vocabulary import Vocabulary
from trainkit.data.encoder import HasLimit, KnownTokens
from trainkit.data.survey.findings import percent
from trainkit.data.survey.survey import Split, Survey, length_figures
from trainkit.errors import listed, shown

_MOST_UNKNOWN_TOKENS = 0.3


def token_figures(split: Split, texts: Sequence[tuple[str, Sequence[str]]], vocabulary: KnownTokens) -> dict[str, Any]:
    counts = Counter(token for _, text in texts for token in text)
    unknown = Counter({token: count for token, count in counts.items() if vocabulary.is_unknown(token)})
    share = unknown.total() / max(counts.total(), 1)
    if share > _MOST_UNKNOWN_TOKENS:
        commonest = listed(shown(token) for token, _ in unknown.most_common(4))
        fix = "Lower data.min_count, raise data.max_vocab_size or add data.vectors"
        fix = fix if isinstance(vocabulary, Vocabulary) else "Name a model that knows this language"
        split.report.warn(
            "unknown_tokens",
            f"{percent(share)} of the tokens in {split.name} are unknown, such as {commonest}",
            f"{fix}; and check that the splits have the same language and encoding.",
            next(where for where, text in texts if not unknown.keys().isdisjoint(text)),
        )
    return {"lengths": length_figures([len(text) for _, text in texts]), "unknown_tokens": share}


def raising(encoder: HasLimit, key: str = "data.max_length") -> str:
    return "Name a model that takes longer texts" if encoder.is_at_model_limit else f"Raise {key}"


def check_cut(split: Split, survey: Survey, places: list[str], effect: str, fix: str) -> None:
    survey.figures["truncated"] = len(places)
    if places:
        message = f"{survey.out_of(len(places))} in {split.name} are truncated: they {effect}"
        split.report.warn("truncated", message, f"{fix} if the rest matters.", places[0])
