"""Which columns of a sentence are its tokens, its features and its tags."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from trainkit.data.readers.annotations import text_key
from trainkit.data.readers.records import as_text
from trainkit.data.readers.sentences import Kind
from trainkit.data.readers.tables.header import folded
from trainkit.data.readers.token_tables import TAG_NAMES, TOKEN_NAMES, first_of
from trainkit.errors import InputError, counted, listed, shown, suggest

_POSITIONAL_TOKEN_NAMES = ("tokens", "words", "form")
_BLANK = " "


@dataclass(frozen=True)
class Roles:
    """Which of the training file's `columns` holds what."""

    kind: Kind
    columns: list[str]
    text: str
    label: str
    features: list[str]

    @classmethod
    def choose(
        cls, kind: Kind, columns: list[str], text: str | None, label: str | None, features: list[str] | None
    ) -> "Roles":
        if kind == "spans":
            if features:
                raise InputError(
                    "a text with spans has no further columns for its tokens; leave it out", "data.features"
                )
            return cls(kind, columns, text or columns[0], label or columns[1], [])
        is_positional = kind == "conll"
        text = (
            _named(text, columns, "text")
            if text
            else first_of(_POSITIONAL_TOKEN_NAMES if is_positional else TOKEN_NAMES, columns)
        )
        text = text or (columns[0] if is_positional else _undecided(columns, "text"))
        others = [name for name in columns if name != text]
        if label:
            label = _named(label, columns, "label")
        elif others and (is_positional or len(others) == 1):
            label = others[-1]
        else:
            label = first_of(TAG_NAMES, others) or _undecided(columns, "label")
        if features is None:  # a column after the tags, such as their parse, tends to give them away
            features = columns[columns.index(text) + 1 : columns.index(label)] if is_positional else []
        features = list(dict.fromkeys(_named(name, columns, "features") for name in features))
        if label in (text, *features):
            raise InputError(f"{label!r} is an input too; name another column", "data.label")
        return cls(kind, columns, text, label, features)

    def layouts(self, given: list[str] | None, needs_tags: bool) -> list[list[str]]:
        """What the columns of a column file may be, the likeliest first."""
        inputs = [self.text, *self.features]
        whole = given or (self.columns if self.kind == "conll" else [*inputs, self.label])
        if needs_tags:
            return [whole, [*inputs, self.label]]
        return [whole, [name for name in whole if name != self.label], inputs, [*inputs, self.label], [self.text]]

    def tagged(self, fields: Mapping[str, Any], where: str) -> list[list[str]]:
        """The tokens, each feature and the tags, all of which must be there."""
        names = {self.text: [self.text, "tokens"], **{name: [name] for name in self.features}}
        columns = []
        for name, spellings in (names | {self.label: [self.label, "tags"]}).items():
            if (values := _column(fields, spellings, where)) is None:
                raise InputError(f"{where}: nothing under {name!r}; {suggest(name, fields.keys() - {name})}")
            columns.append(values)
            _check_length(name, values, columns[0], where)
        if _BLANK in columns[-1]:
            token = columns[0][columns[-1].index(_BLANK)]
            raise InputError(f"{where}: {shown(token)} has no tag in this sentence; give it one, such as O")
        return columns

    def running_text(self, fields: Mapping[str, Any]) -> str | None:
        """The sentence as one text, if the record has that."""
        names = [self.text, "tokens", None if self.kind == "spans" else "text"]
        return next((fields[key] for name in names if (key := text_key(fields, name))), None)

    def tokens(self, fields: Mapping[str, Any], where: str) -> list[str] | None:
        """None if the record leaves it to trainkit to find them. spaCy's, which are objects, do not count."""
        names = [self.text, "tokens"]
        if self.running_text(fields) is not None:
            given = fields.get("tokens")
            if isinstance(given, list) and any(isinstance(token, dict) for token in given):
                return None
            return _column(fields, ["tokens"] if self.kind == "spans" else names, where)
        if fields and not first_of([*names, "text"], list(map(str, fields))):
            expected = repr(self.text) if self.kind == "spans" else f"a list under {self.text!r}, or a `text`"
            raise InputError(f"{where}: expected {expected}; found {listed(fields)}")
        return _column(fields, names, where) or ([] if first_of(names, list(map(str, fields))) else None)

    def inputs(self, tokens: list[str], fields: Mapping[str, Any], where: str) -> list[list[str]]:
        """The tokens and each feature, which is blank where it is absent."""
        columns = [tokens]
        for name in self.features:
            columns.append(_column(fields, [name], where) or [_BLANK] * len(tokens))
            _check_length(name, columns[-1], tokens, where)
        return columns

    def absent_features(self, fields: Mapping[str, Any]) -> list[str]:
        return [name for name in self.features if not first_of([name], list(fields))]


def _column(fields: Mapping[str, Any], names: Iterable[str], where: str) -> list[str] | None:
    """The values under the first of these names that has any. One text is split at its spaces."""
    for name in names:
        value = fields.get(name)
        if value is None:
            value = next((value for key, value in fields.items() if folded(str(key)) == folded(name)), None)
        if value is None:
            continue
        if not isinstance(value, str | list | tuple):
            raise InputError(f"{where}: {name!r} needs a list with a value for each token")
        items = value.split() if isinstance(value, str) else value
        try:
            return [sys.intern(as_text(item) or _BLANK) for item in items]
        except ValueError as error:
            raise InputError(f"{where}: an item of {name!r} {error}") from None
    return None


def _check_length(name: str, values: Sequence[str], tokens: Sequence[str], where: str) -> None:
    if len(values) != len(tokens):
        sizes = f"{counted(len(values), 'value')} for {counted(len(tokens), 'token')}"
        raise InputError(f"{where}: {name!r} has {sizes}; it needs one for each")


def _named(name: str, columns: Sequence[str], key: str) -> str:
    if name.isdecimal() and 0 < int(name) <= len(columns):
        return columns[int(name) - 1]
    if found := first_of([name, "tokens"] if folded(name) == "form" else [name], columns):
        return found
    raise InputError(f"no column {name!r}; {suggest(name, columns)}, or give its number from 1", f"data.{key}")


def _undecided(columns: Sequence[str], key: str) -> str:
    problem = f"cannot tell which column of the training file ({listed(columns)}) has the sentences' {key}s"
    raise InputError(f"{problem}; set data.{key}", f"data.{key}")
