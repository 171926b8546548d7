"""From a file in any of the task's formats to tagged sentences, and from a record to a sentence to tag."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from trainkit.data.readers import annotations
from trainkit.data.readers.records import Dropped, Record
from trainkit.data.readers.roles import Roles
from trainkit.data.readers.sentences import Kind, SentenceFile, SentenceOptions, sentence_files
from trainkit.data.readers.shards import DataPath, shards_of
from trainkit.data.tokenizer import Borders, token_borders
from trainkit.errors import InputError, counted, listed
from trainkit.heads.spans import Span
from trainkit.notes import note, silenced
from trainkit.tasks.sequence_labeling import offsets
from trainkit.tasks.sequence_labeling.encoder import composed
from trainkit.tasks.sequence_labeling.tags import Tagged


@dataclass(frozen=True)
class TagReader:
    options: SentenceOptions
    label_map: Mapping[str, str]
    unit: offsets.Offsets
    overlaps: offsets.Overlaps

    def layout_of(self, path: DataPath) -> tuple[Kind, list[str]]:
        """The kind of a training file, and its columns."""
        with silenced():
            file = SentenceFile(shards_of(path)[0], self.options)
        if not file.spans_key:
            return file.kind, file.column_names()
        keys = (annotations.text_key(record.fields, self.options.text) for record in file.head)
        if not (text := next(filter(None, keys), None)):
            raise annotations.no_text(file.head[0], self.options.text)
        return "spans", [text, file.spans_key]

    def to_tag(self, path: DataPath, roles: Roles, tags: Sequence[str]) -> Iterator[Record]:
        """A file's sentences, which need no tags. An empty row of a table is one too."""
        table = self.options.table
        files = sentence_files(
            path, self.options if table.columns else replace(self.options, table=replace(table, predicted=""))
        )
        layouts = roles.layouts(table.columns, needs_tags=False)
        sentences = (one for file in files for one in file.to_tag(layouts, roles.label, [*tags, *self.label_map]))
        for count, (record, _) in enumerate(sentences):
            Untagged.of(record.fields, roles, record.where)  # here a mistake still has its file and line
            if not count and (absent := roles.absent_features(record.fields)):
                note(f"{record.where}: tagging without {listed(absent)}, which the model was trained with")
            yield record

    def read(self, path: DataPath, roles: Roles, group: str | None) -> Iterator[tuple[Record, Tagged]]:
        """Each record has the field `group`, if that is given."""
        dropped, is_empty = Dropped(path), True
        for file in sentence_files(path, self.options, group):
            is_spanless = roles.kind == "spans" and all(one.fields.get(roles.label) == [] for one in file.head)
            key = roles.label if file.head and is_spanless else file.spans_key
            for record, one in self._of_spans(file, key, dropped) if key else self._of_tags(file, roles):
                if one.tags:
                    is_empty = False
                    yield record, one._replace(tags=[self.label_map.get(tag, tag) for tag in one.tags])
                else:
                    dropped.add(record.line, "with no tokens")
        dropped.report()
        if is_empty:
            raise InputError(f"{path} has no sentences")

    def _of_tags(self, file: SentenceFile, roles: Roles) -> Iterator[tuple[Record, Tagged]]:
        for record, lines in file.sentences(roles.layouts(self.options.columns, needs_tags=True)):
            *columns, tags = roles.tagged(record.fields, record.where)
            yield record, Tagged(record.line, lines, columns, tags)

    def _of_spans(self, file: SentenceFile, key: str, dropped: Dropped) -> Iterator[tuple[Record, Tagged]]:
        texts, changes = offsets.in_characters(list(self._marked_texts(file, key, dropped)), self.unit), []
        for one in texts:
            tokens, tags, changed = offsets.tags_for(one, self.overlaps)
            changes += [(one.record, change) for change in changed]
            yield one.record, Tagged(one.record.line, (), [list(map(composed, tokens))], tags, tuple(changed))
        offsets.report_changes(changes, sum(len(one.spans) for one in texts))

    def _marked_texts(self, file: SentenceFile, key: str, dropped: Dropped) -> Iterator[offsets.MarkedText]:
        unmarked, disputed = [], []
        has_passes = any(annotations.num_annotators(record, key) for record in file.head)
        for record, _ in file.sentences([]):
            if reason := annotations.reason_to_skip(record, key, has_passes):
                dropped.add(record.line, reason)
                continue
            if not (text := annotations.text_key(record.fields, self.options.text)):
                raise annotations.no_text(record, self.options.text)
            unmarked += [record.where] * (record.fields.get(key) is None)
            disputed += [record.where] * (annotations.num_annotators(record, key) > 1)
            spans = offsets.renamed(annotations.spans_in(record, key), self.label_map)
            yield offsets.MarkedText(record, record.fields[text], spans)
        if unmarked:
            note(f"{unmarked[0]}: {counted(len(unmarked), 'text')} without {key!r}, taken to have no spans")
        if disputed:
            note(f"{disputed[0]}: {counted(len(disputed), 'text')} with several annotations; the first is used")


class Untagged(NamedTuple):
    """A sentence to tag. `borders` are the places of its tokens in `text`, if the record has that."""

    columns: list[list[str]]  # the tokens, then each feature
    has_own_tokens: bool
    text: str
    borders: Borders | None

    @classmethod
    def of(cls, fields: Mapping[str, Any], roles: Roles, where: str) -> "Untagged":
        text = roles.running_text(fields)
        if (tokens := roles.tokens(fields, where)) is not None:
            borders = None if text is None else offsets.borders_in(text, tokens)
            return cls(roles.inputs(tokens, fields, where), True, text or "", borders)
        borders = token_borders(text := text or "")
        tokens = [composed(text[start:end]) for start, end in borders]
        return cls(roles.inputs(tokens, fields, where), False, text, borders)

    def described(self, spans: Sequence[Span]) -> list[dict[str, Any]]:
        return [span._asdict() | self._text_of(span) for span in spans]

    def _text_of(self, span: Span) -> dict[str, Any]:
        if self.borders is None:
            return {"text": " ".join(self.columns[0][span.start : span.end])}
        start, end = self.borders[span.start][0], self.borders[span.end - 1][1]
        return {"text": self.text[start:end], "start_char": start, "end_char": end}
