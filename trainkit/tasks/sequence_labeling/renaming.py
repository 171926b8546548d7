"""Tags that seem meant to mark spans, and are not spelt so."""

import re
from collections import Counter

from trainkit.config.save import value_text
from trainkit.errors import listed, shown

_PREFIXED = re.compile(r"(?i)(?P<mark>[BIESMLU])[-_:. ](?P<type>.+)")
_SUFFIXED = re.compile(r"(?i)(?P<type>.+)[-_:. ](?P<mark>[BIESMLU])")
_OUTSIDE = ("o", "0", "_", "-", "none", "other", "out", "outside")


def respelled(counts: Counter[str]) -> dict[str, str]:
    """A `label_map` for tags such as b-per and PER-B. Empty unless all of them are of one such form."""
    outside = {tag: "O" for tag in counts if tag.casefold() in _OUTSIDE}
    for form in (_PREFIXED, _SUFFIXED):
        matches = [match for tag in sorted(counts) if tag not in outside and (match := form.fullmatch(tag))]
        if len(matches) + len(outside) == len(counts) and any(match["mark"] in "BIbi" for match in matches):
            names = outside | {match[0]: f"{match['mark'].upper()}-{match['type']}" for match in matches}
            return {old: new for old, new in names.items() if old != new}
    return {}


def advice_for_spans(counts: Counter[str]) -> str | None:
    """For tags that give no spans. None for tags like parts of speech, where no tag stands for "nothing here"."""
    commonest, count = counts.most_common(1)[0]
    if names := respelled(counts):
        fix = f"set data.label_map: {value_text(names)}"
    elif all(tag.isdecimal() for tag in counts):
        fix = "name them in data.label_map, as in {0: O, 1: B-PER, 2: I-PER}"
    elif "O" in counts or commonest.casefold() in _OUTSIDE or count > 0.7 * counts.total():
        outside = "O" if "O" in counts else commonest
        names = {tag: "O" if tag == outside else f"I-{tag}" for tag in sorted(counts)[:50] if tag != "O"}
        fix = f"set data.label_map: {value_text(names)}"
    else:
        return None
    return (
        f"the tags {listed(map(shown, sorted(counts)), 4)} give no spans, so each token is scored alone, and always"
        f" answering {shown(commonest)} has an accuracy of {count / counts.total():.2f}; to score spans, {fix}"
    )
