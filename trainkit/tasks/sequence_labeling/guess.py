"""Whether a file holds tokens with their tags, or texts with their spans."""

import itertools
import re
from collections import Counter
from typing import Any

from trainkit.data.profile import Guess, Profile
from trainkit.data.readers.annotations import NO_DOC_BIN
from trainkit.data.readers.conll import looks_like_conllu
from trainkit.data.readers.sentences import SentenceFile, SentenceOptions
from trainkit.data.readers.tables.options import TableOptions
from trainkit.data.readers.text import Line, suffix_of
from trainkit.data.readers.token_tables import (
    TAG_NAMES,
    TOKEN_NAMES,
    document_column,
    first_of,
    grouped,
    sentence_column,
)
from trainkit.errors import InputError, listed
from trainkit.signature import checked, signature_of


def guess_tagged(profile: Profile) -> Guess | None:
    if suffix_of(profile.path) == ".spacy":
        return Guess(0.8, "", refusal=f"{profile.path}: {NO_DOC_BIN}")
    if len(profile.texts) > 1 or profile.labels:
        if profile.is_asked:
            raise InputError("a tagger reads one column of text and one of tags; pass --text once, and --label once")
        return None
    file = _opened(profile)
    guess = _by_records(file, profile.label) if file and file.head else _by_form(profile)
    if guess is None and not profile.is_asked:
        return None
    guess = guess or Guess(0.7, "")
    named = {"text": next(iter(profile.texts), None), "label": profile.label}
    guess.options |= {key: name for key, name in named.items() if name}
    if file and file.head:
        _split_by_document(guess, file)
    return guess


def _opened(profile: Profile) -> SentenceFile | None:
    """None for what another task may be able to read."""
    given = profile.given
    if profile.path.is_dir() or profile.format == "lines":
        return None
    text, label = next(iter(profile.texts), given.get("text")), profile.label or given.get("label")
    known = signature_of(TableOptions).options
    of_table = {key: given[key] for key in known if given.get(key) not in (None, "conll", "conllu")}
    try:
        table = TableOptions(**checked(known, of_table))
        text, label, sentence = (None if name is None else str(name) for name in (text, label, given.get("sentence")))
        return SentenceFile(profile.path, SentenceOptions(given.get("format"), text, label, sentence, table))
    except InputError:
        return None


def _by_records(file: SentenceFile, label: str | None) -> Guess | None:
    if file.spans_key:
        guess = Guess(0.75, "texts with spans by character", remedies={"overlaps": "longest"})
        guess.add("label", file.spans_key, "holds the spans; --label picks another")
        return guess
    if file.kind == "jsonl":
        return Guess(0.7, "lists of tokens and of tags") if _holds_tokens(file.head[0].fields, label) else None
    names = file.column_names()
    if label and label.isdecimal() and 0 < int(label) <= len(names):
        label = names[int(label) - 1]
    tags = first_of([label] if label else TAG_NAMES, names)
    text = first_of(TOKEN_NAMES, [name for name in names if name != tags])
    if not tags or not text:
        return None
    if file.has_token_rows:
        return _of_token_rows(file, text, tags)
    lengths = [[len(_items(record.fields[name])) for record in file.head] for name in (text, tags)]
    if sum(one == other > 1 for one, other in zip(*lengths, strict=True)) > len(file.head) / 2:
        return Guess(0.7, "a sentence in each row, with a tag for each of its tokens", {"text": text, "label": tags})
    return None


def _of_token_rows(file: SentenceFile, text: str, tags: str) -> Guess | None:
    """Without a column of sentences or tags like B-PER, words with a class each are no running text."""
    names, cells = file.column_names(), [str(record.fields[tags]) for record in file.head]
    has_spans = "O" in cells and any(re.match(r"(?i)[BI][-_]", cell) for cell in cells)
    sentence = sentence_column(names)
    repeats = sentence and 2 * len({str(record.fields[sentence]) for record in file.head}) <= len(cells)
    if not (has_spans or repeats or (not sentence and _has_sentences(file))):
        return None
    guess = Guess(0.7, "a row for each token, with its tag", {"text": text, "label": tags})
    if sentence:
        guess.add("sentence", sentence, "a sentence ends where this changes")
    if unused := [name for name in names if name not in (text, tags, sentence, document_column(names))]:
        guess.remarks.append(f"left out: {listed(unused, 30)}; data.features adds them as inputs")
    return guess


def _has_sentences(file: SentenceFile) -> bool:
    """Many runs of rows, and not a stray empty one."""
    count = sum(1 for _ in grouped(file.head, []))
    return max(1, len(file.head) / 200) < count <= len(file.head) / 2


def _split_by_document(guess: Guess, file: SentenceFile) -> None:
    """Sentences of one document share their names, which a model would learn by heart."""
    if name := document_column(file.head[0].fields):
        cells = [record.fields.get(name) for record in file.head]
        if all(cell not in (None, "") for cell in cells) and 5 <= len(set(map(str, cells))) < len(cells):
            guess.split = {"group": name}, "a document stays on one side"


def _items(cell: Any) -> list[Any]:
    return cell if isinstance(cell, list) else str(cell).split()


def _by_form(profile: Profile) -> Guess | None:
    if profile.is_asked or profile.is_jsonl or not (top := profile.top):
        return None
    if profile.format in ("conll", "conllu") or looks_like_conllu(top) or _is_column_file(top):
        return Guess(0.7, "a token a line, with its tag")
    if _is_column_file(top, tag_at=0):
        places = {key: place for key, place in (("label", "1"), ("text", "2")) if key not in profile.given}
        return Guess(0.7, "a token a line, after its tag", places)
    return None


def _holds_tokens(first: dict[str, Any], label: str | None) -> bool:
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
