"""A text with spans by character, in trainkit's own form and as spaCy, Prodigy, doccano and Label Studio export it."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from trainkit.data.readers.records import Record, as_text
from trainkit.data.readers.tables.header import folded
from trainkit.data.readers.text import Line
from trainkit.errors import InputError, listed, shown

NO_DOC_BIN = "cannot read spaCy's binary format; write each doc.to_json() as a line of a .jsonl file"

_TEXT_KEYS = ("text", "data", "content", "sentence")
_SPAN_KEYS = ("ents", "entities", "spans", "label", "labels", "annotations")
_OFFSET_KEYS = (("start_char", "end_char"), ("start_offset", "end_offset"), ("start", "end"))
_TYPE_KEYS = ("label", "labels", "type")
_EXAMPLE = '{"start": 0, "end": 3, "label": "PER"}'
_FILLED = re.compile(r"\S")


class CharSpan(NamedTuple):
    start: int
    end: int  # past its last character
    type: str
    quote: str | None = None  # its text, where the file repeats that


def is_json_document(opening: str) -> bool:
    """Whether a file that opens with this line is JSON of another shape than an object a line."""
    return opening == "{" or bool(re.match(r'\[|\{\s*"classes"\s*:\s*\[.*"annotations"\s*:\s*\[', opening))


def read_json_document(path: Path, lines: Iterable[Line]) -> Iterator[Record]:
    """A record's `line` is its number among the items, since all of them may be on one line."""
    items = list(_json_values(path, "\n".join(line for _, line in lines)))
    if len(items) == 1 and isinstance(items[0], dict) and "classes" in items[0]:
        items = [items[0].get("annotations")]
    if len(items) == 1 and isinstance(items[0], list) and not _is_pair(items[0]):
        items = items[0]
    for number, item in enumerate(items, 1):
        if isinstance(item, dict):
            yield Record(path, number, item)
        elif _is_pair(item):
            yield Record(path, number, {"text": item[0], **item[1]})
        elif item is not None:
            raise InputError(f'{path}:{number}: expected {{"text": ..., "spans": [{_EXAMPLE}]}}, found {shown(item)}')


def flattened(record: Record) -> Record:
    """With the fields that Label Studio keeps under `data` beside the others, and its only text as `text`."""
    data = record.fields.get("data")
    if not isinstance(data, dict) or not ("annotations" in record.fields or record.fields.keys() <= {"id", "data"}):
        return record
    texts = [value for value in data.values() if isinstance(value, str)]
    rest = {key: value for key, value in record.fields.items() if key != "data"}
    return Record(record.path, record.line, ({"text": texts[0]} if len(texts) == 1 else {}) | data | rest)


def text_key(fields: Mapping[str, Any], named: str | None) -> str | None:
    return next((key for key in _keys(fields, [named] if named else _TEXT_KEYS) if isinstance(fields[key], str)), None)


def spans_key(records: Sequence[Record], named: str | None) -> str | None:
    """The key under which any of these records has a span."""
    found = (key for one in records for key in _keys(one.fields, [named] if named else _SPAN_KEYS))
    for key in dict.fromkeys(found):
        if any(_offsets(item) for record in records for item in _items(record.fields.get(key))[:1]):
            return key
    return None


def reason_to_skip(record: Record, key: str, has_passes: bool) -> str | None:
    """Nobody has vouched for such a text, so it is no example of one without spans.

    `has_passes` says that the file keeps each annotator's work apart, as Label Studio does.
    """
    if record.fields.get("answer") in ("reject", "ignore"):
        return "that the annotator rejected or ignored"
    return "that nobody has annotated" if has_passes and not num_annotators(record, key) else None


def num_annotators(record: Record, key: str) -> int:
    return len(_passes(record.fields.get(key)))


def spans_in(record: Record, key: str) -> list[CharSpan]:
    value = record.fields.get(key)
    if value and not isinstance(value, list | dict):
        raise InputError(f"{record.where}: {key!r} is {shown(value)}; it needs a list of spans like {_EXAMPLE}")
    return [span for item in _items(value) for span in _spans(item, record.where)]


def _spans(item: Any, where: str) -> list[CharSpan]:
    """One for each of its labels."""
    offsets, quote = _offsets(item), None
    if isinstance(item, dict):
        types, quote = next((item[key] for key in _TYPE_KEYS if key in item), None), item.get("text")
    else:
        types = item[2] if offsets else None
    types = types if isinstance(types, list) else [types]
    if not offsets or not types or not all(isinstance(one, str | int) and as_text(one) for one in types):
        raise InputError(f"{where}: {shown(item)} is no span; it needs two whole numbers and a label, as in {_EXAMPLE}")
    return [CharSpan(*offsets, as_text(one), quote if isinstance(quote, str) else None) for one in types]


def _offsets(item: Any) -> tuple[int, int] | None:
    pair: tuple[Any, Any] | None
    if isinstance(item, dict):
        pair = next(((item[start], item.get(end)) for start, end in _OFFSET_KEYS if start in item), None)
    else:
        pair = (item[0], item[1]) if isinstance(item, list | tuple) and len(item) >= 3 else None
    return (int(pair[0]), int(pair[1])) if pair and all(map(_is_whole, pair)) else None


def _is_whole(value: Any) -> bool:
    return isinstance(value, str | int | float) and bool(re.fullmatch(r"-?\d{1,18}(\.0)?", str(value)))


def _items(value: Any) -> list[Any]:
    """What should be spans, out of spaCy's named groups or Label Studio's annotations."""
    if isinstance(value, dict):
        return [item for group in value.values() if isinstance(group, list) for item in group]
    if not isinstance(value, list):
        return []
    if not all(map(_is_pass, value)):
        return value
    parts = [part.get("value") for one in _passes(value)[:1] for part in one["result"] if isinstance(part, dict)]
    return [part for part in parts if isinstance(part, dict) and "labels" in part]


def _passes(value: Any) -> list[dict[str, Any]]:
    """Label Studio has one for each annotator who did not skip the text. Any marked as the truth comes first."""
    done = [one for one in value if _is_pass(one) and not one.get("was_cancelled")] if isinstance(value, list) else []
    return sorted(done, key=lambda one: not one.get("ground_truth"))


def _is_pass(item: Any) -> bool:
    return isinstance(item, dict) and isinstance(item.get("result"), list)


def _is_pair(item: Any) -> bool:
    """spaCy's `(text, {"entities": [...]})`."""
    return isinstance(item, list) and list(map(type, item)) == [str, dict]


def _keys(fields: Mapping[str, Any], names: Iterable[str]) -> list[str]:
    return [key for name in names for key in fields if folded(str(key)) == folded(name)]


def _json_values(path: Path, text: str) -> Iterator[Any]:
    decoder, end = json.JSONDecoder(), 0
    while start := _FILLED.search(text, end):
        try:
            value, end = decoder.raw_decode(text, start.start())
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: not JSON ({error}); export it again") from None
        yield value


def no_text(record: Record, named: str | None) -> InputError:
    problem = f"{record.where}: no text under {named or 'text'!r}"
    return InputError(f"{problem}; data.text names one of {listed(record.fields)}", "data.text")
