"""Whether a file holds tokens with their tags."""

import itertools
from collections import Counter
from pathlib import Path

from trainkit.data.profile import Guess, Profile
from trainkit.data.readers.conll import looks_like_conllu
from trainkit.data.readers.tables.jsonl import read_jsonl
from trainkit.data.readers.text import Line


def guess_tagged(profile: Profile) -> Guess | None:
    if guess := Guess(0.7, "") if profile.is_asked else _by_form(profile):
        named = {"text": next(iter(profile.texts), None), "label": profile.label}
        guess.options |= {key: name for key, name in named.items() if name}
    return guess


def _by_form(profile: Profile) -> Guess | None:
    if not (top := profile.top):
        return None
    if profile.is_jsonl:
        return Guess(0.7, "lists of tokens and of tags") if _holds_tokens(profile.path, top, profile.label) else None
    if profile.format in ("conll", "conllu") or looks_like_conllu(top) or _is_column_file(top):
        return Guess(0.7, "a token a line, with its tag")
    if _is_column_file(top, tag_at=0):
        places = {key: place for key, place in (("label", "1"), ("text", "2")) if key not in profile.given}
        return Guess(0.7, "a token a line, after its tag", places)
    return None


def _holds_tokens(path: Path, top: list[Line], label: str | None) -> bool:
    first = next(read_jsonl(path, top, {})).fields
    lengths = [len(value) for value in first.values() if isinstance(value, list)]
    return len(set(lengths)) < len(lengths) and (label is None or isinstance(first.get(label), list))


def _is_column_file(top: list[Line], tag_at: int = -1) -> bool:
    """Runs of lines with one number of fields, the tag among which repeats, and blank lines between them."""
    runs = [list(run) for is_text, run in itertools.groupby((line.split() for _, line in top), bool) if is_text]
    rows = [row for run in runs for row in run]
    width, count = Counter(map(len, rows)).most_common(1)[0]
    are_sentences = len(runs) > max(1, len(rows) / 200) and len(rows) >= 2 * len(runs)
    num_tags, num_others = (len({row[place] for row in rows}) for place in (tag_at, -1 - tag_at))
    are_tags = 2 * num_tags <= len(rows) and num_tags <= 2 * num_others
    return are_sentences and width > 1 and count > 0.85 * len(rows) and are_tags
