"""Whether a file holds texts with a class, and in which columns."""

from trainkit.data.profile import Guess, Profile
from trainkit.data.readers.tables.labeled_lines import looks_labeled
from trainkit.data.readers.text import Line
from trainkit.errors import listed


def guess_texts(profile: Profile, count: int, reason: str) -> Guess | None:
    """For a table with `count` texts in each row."""
    if not (table := profile.table):
        return None
    texts = table.texts(count if profile.is_asked else None)
    if len(texts) != count and not profile.is_asked:
        return None
    held = "a number" if table.advice.label_type == "numbers" else "a class"
    guess = table.guess(0.5, f"{reason} and {'labels' if table.has_several else held} in each row")
    guess.options |= dict(zip(("text", "text_pair"), texts, strict=False))
    if unused := [name for name in table.inputs if name not in texts]:
        guess.remarks.append(f"left out: {listed(unused, 30)}; --text picks other texts, data.type=tabular the rest")
    return guess


def guess_labeled_lines(profile: Profile) -> Guess | None:
    if profile.format != "lines" and not (profile.top and _opens_with_labels(profile.top)):
        return None
    return Guess(0.4, "each line is a label and a text; data.type picks another", {"format": "lines"})


def _opens_with_labels(top: list[Line]) -> bool:
    """Lines of prose open with words that repeat too, but with many more, and with the words of the rest."""
    rows = [line.split() for _, line in top if line.strip()]
    opening, rest = {row[0] for row in rows}, [word for row in rows for word in row[1:]]
    are_labels = 5 * len(opening) <= max(len(rows), 10) and 4 * sum(word in opening for word in rest) < len(rest)
    return looks_labeled(top) and (rows[0][0].startswith("__label__") or are_labels)
