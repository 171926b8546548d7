"""Decides what each column of a table is for, and from that the task."""

import itertools
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean

from trainkit.data.columns.cells import is_number
from trainkit.data.columns.text.tokenizer import tokenize
from trainkit.data.profile.advice import Advice, advise
from trainkit.data.profile.draft import Draft
from trainkit.data.readers.records import Record
from trainkit.data.readers.tables.header import column_names, folded
from trainkit.data.readers.tables.table import read_table
from trainkit.errors import InputError, listed
from trainkit.notes import silenced

_LABEL_NAMES = ("label", "goldlabel", "target", "class", "y", "labels", "sentiment", "outcome")
_PAIRS = {"premise": "hypothesis", "claim": "evidence", "question": "answer", "query": "passage"}


def choose_columns(draft: Draft, label: str | None, texts: Sequence[str]) -> None:
    task, label = draft.values.get("type"), label or draft.values.get("label")
    if task == "sequence_labeling":
        for key, name in (("text", next(iter(texts), None)), ("label", label)):
            draft.values |= {key: name} if name else {}
    if task not in (None, "tabular", "text_classification", "sentence_pair") or draft.values.get("format") == "lines":
        return
    texts = texts or [str(draft.values[key]) for key in ("text", "text_pair") if key in draft.values]
    if len(texts) > 2:
        raise InputError("--text takes one column, or two for pairs of sentences")
    path, head = draft.values["train"], _head(draft, [name for name in (label, *texts) if name])
    names = list(dict.fromkeys(name for record in head for name in record.fields))
    if not (task or texts) and "prompt" in map(folded, names) and _is_response(label, names):
        draft.guess("type", "language_modeling", "a prompt and its response in each row")
        draft.remarks.append("this is meant for fine-tuning; add the line model: {type: pretrained, name: NAME}")
        draft.values.pop("label", None)
        return
    if label and "columns" in draft.guessed and not re.fullmatch(r"(column|-)?\d+", str(label)):
        raise InputError(f"{path} has no header, so give --label a column's number, from 1 to {len(names)}")
    label = _column(str(label), names, path, "--label") if label else _guess_label(draft, names, head)
    draft.values["label"] = label
    with silenced():
        advice = advise(read_table(path, {"label": label}, draft.table), label)
    inputs = [name for name in names if name != label]
    picked = [_column(text, inputs, path, "--text") for text in texts]
    if not picked and task != "tabular":
        picked = _guess_texts(head, inputs, advice, task)
    if picked and task != "tabular":
        _for_texts(draft, picked, advice, inputs)
    else:
        _for_table(draft, advice, inputs)
    if advice.skip_labels:
        draft.guess("skip_labels", advice.skip_labels, "these mean that a row has no label")


def _is_response(label: str | None, names: list[str]) -> bool:
    """Beside a label, a prompt and a response are two texts to classify."""
    keys = set(map(folded, names))
    return "response" in keys and (folded(str(label)) == "response" if label else keys.isdisjoint(_LABEL_NAMES))


def _head(draft: Draft, named: list[str]) -> list[Record]:
    """The first records. A table that turns out to have no header gets names for its columns."""
    wanted = {name: name for name in named if not re.fullmatch(r"-?\d+", name)}
    with silenced():
        try:
            head = list(itertools.islice(read_table(draft.values["train"], wanted, draft.table), 1000))
        except InputError:
            head = list(itertools.islice(read_table(draft.values["train"], {}, draft.table), 1000))
        if "columns" not in draft.values and _lacks_header(head):
            columns = [f"column{number}" for number in range(1, len(head[0].fields) + 1)]
            draft.guess("columns", columns, "the first row is data, so there is no header; rename these as you like")
            return _head(draft, [])
    return head


def _lacks_header(head: list[Record]) -> bool:
    """Some name looks like the cells below it, and none stands out from them."""
    alike, apart = 0, 0
    for name in head[0].fields:
        cells, name = _cells(head, name), re.sub(r" \(\d+\)$", "", name)
        if 2 * sum(map(is_number, cells)) > len(cells):
            alike, apart = alike + is_number(name), apart + (not is_number(name) and name not in cells)
        elif 10 * len(set(cells)) <= len(cells):
            alike, apart = alike + (name in cells), apart + (name not in cells)
    is_numbering = list(head[0].fields) == list(map(str, range(len(head[0].fields))))
    return alike > 0 and alike > 4 * apart and not is_numbering


def _cells(head: list[Record], name: str) -> list[str]:
    """Those that are filled. Empty if the column holds lists."""
    with suppress(InputError):
        return [text for record in head if name in record.fields and (text := record.text(name))]
    return []


def _column(given: str, names: list[str], path: Path, option: str) -> str:
    if given not in names and re.fullmatch(r"-?\d+", given) and 0 < abs(int(given)) <= len(names):
        return names[int(given) - (int(given) > 0)]
    try:
        place = column_names(names, {option: given}, str(path)).index(given)
    except InputError as error:
        raise InputError(f"{error.message} ({option} takes a name, or a number from 1)") from None
    return names[place]


def _guess_label(draft: Draft, names: list[str], head: list[Record]) -> str:
    found, by = [name for name in names if folded(name) in _LABEL_NAMES], "name"
    if "columns" in draft.guessed:  # at either end of a row, and classes before numbers
        ends = {name: _cells(head, name) for name in (names[-1], names[0])}
        found = [name for name, cells in ends.items() if len(set(cells)) <= min(len(cells) / 5, 30)][:1]
        found, by = found or names[-1:] * all(map(is_number, ends[names[-1]])), "place"
    if len(found) != 1:
        raise InputError(f"{draft.values['train']}: which column is to be predicted? Pass --label: {listed(names, 30)}")
    draft.guess("label", found[0], f"guessed by its {by}; --label picks another")
    return found[0]


def _guess_texts(head: list[Record], inputs: list[str], advice: Advice, task: str | None) -> list[str]:
    """No column if the others tell more than any text does."""
    lengths = {}
    for name in inputs:
        cells = _cells(head, name)
        if len(cells) >= 0.8 * len(head) and 5 * len(set(cells)) > len(cells) and not all(map(is_number, cells)):
            lengths[name] = fmean(sum(token.isalpha() for token in tokenize(cell[:2000])) for cell in cells)
    others = [name for name in inputs if name not in advice.left_out and lengths.get(name, 0) < 4]
    fewest_words = 0 if task or not others else 4 if len(others) <= 2 else 8
    if advice.label_type == "numbers" and others and not task:
        return []
    candidates = sorted((name for name in lengths if lengths[name] > fewest_words), key=len)
    pairs = (list(pair) for pair in itertools.permutations(candidates, 2) if _are_a_pair(*map(folded, pair)))
    if task != "text_classification" and (pair := next(pairs, None)):
        return pair
    if task == "sentence_pair" or (task and not candidates):
        raise InputError(f"which columns hold the texts? Pass --text for each: {listed(inputs, 30)}")
    return [max(candidates, key=lengths.__getitem__)] if candidates else []


def _are_a_pair(first: str, second: str) -> bool:
    is_numbered = "1" in first and first.replace("1", "2") == second
    return is_numbered or _PAIRS.get(first) == second or (first.endswith("a") and second == f"{first[:-1]}b")


def _for_texts(draft: Draft, picked: list[str], advice: Advice, inputs: list[str]) -> None:
    label = draft.values["label"]
    if advice.label_type == "numbers" and "type" not in draft.values:
        raise InputError(
            f"{label!r} holds numbers, and a text task predicts classes;"
            " pick another --label, or set data.type=text_classification to take each number as a class"
        )
    task = "sentence_pair" if len(picked) == 2 else "text_classification"
    draft.guess("type", task, f"{'two texts' if len(picked) == 2 else 'a text'} and a class in each row")
    draft.values |= dict(zip(("text", "text_pair"), picked, strict=False))
    if unused := [name for name in inputs if name not in picked]:
        draft.remarks.append(f"left out: {listed(unused, 30)}; --text picks other texts, data.type=tabular the rest")


def _for_table(draft: Draft, advice: Advice, inputs: list[str]) -> None:
    reasons = [f"{name} ({reason})" for name, reason in advice.left_out.items()]
    if len(reasons) == len(inputs):
        raise InputError(f"no column is left to learn from: {listed(reasons)}; --text names a column of texts")
    draft.guess("type", "tabular", "columns of numbers and categories")
    draft.guess("label_type", advice.label_type, "by its values; classes or numbers")
    if reasons and "features" not in draft.values:
        draft.guess("ignore", list(advice.left_out), "left out: " + listed(reasons, 30))
    if advice.categorical:
        draft.guess("categorical", advice.categorical, "codes, though they look like numbers")
    if advice.missing:
        draft.guess("missing", advice.missing, "words that recur among numbers")
