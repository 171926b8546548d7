"""Runs the model in this folder on records as they are, without torch or trainkit. Copy it, or port your part of it.

    python predict.py '{"text": "Who wrote Hamlet?"}'
    python predict.py < records.jsonl

It needs onnxruntime, and what the reader that model.onnx.json names imports.
"""

import json
import sys
import unicodedata
import zlib
from datetime import UTC, datetime, timedelta, timezone
from itertools import compress, islice
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

Records = list[dict[str, Any]]
Arrays = dict[str, Any]

FILE = Path(__file__).with_name("model.onnx")
NO_VALUE = ("", "na", "n/a", "nan", "nat", "null", "none", "?", "-")
NUM_SUBWORDS = 24
BILINEAR = 2  # in Pillow


class Model:
    def __init__(self, file: str | Path = FILE) -> None:
        about = json.loads(Path(f"{file}.json").read_bytes())
        self.inputs, self.outputs = about["inputs"], about["outputs"]
        self.read = READERS[about["reader"]](about, Path(file).parent)
        self.session = onnxruntime.InferenceSession(file)

    def predict(self, records: Records) -> Records:
        """For each record its `prediction` and any `probabilities`, which with several label columns are by column."""
        arrays, results = self.read(records), [dict[str, Any]() for _ in records]
        found = self.session.run(None, {end["name"]: arrays[end["name"]] for end in self.inputs})
        for end, values in zip(self.outputs, found, strict=True):
            for result, value in zip(results, values.tolist(), strict=True):
                if labels := end["labels"]:
                    is_set = end["type"] == "bool"
                    value = list(compress(labels, value)) if is_set else dict(zip(labels, value, strict=True))
                if end["column"]:
                    result.setdefault(end["holds"], {})[end["column"]] = value
                else:
                    result[end["holds"]] = value
        return results


class Table:
    """Takes numbers, dates in ISO format, and texts. The graph does the rest."""

    def __init__(self, about: dict[str, Any], folder: Path) -> None:
        self.inputs, self.encoding = about["inputs"], about["encoding"]
        self.marks = {*NO_VALUE, *map(str.casefold, self.encoding["missing"])}

    def __call__(self, records: Records) -> Arrays:
        return {
            end["name"]: np.array(
                [self.value(text_of(record[end["column"]]), end) for record in records],
                object if end["kind"] == "category" else np.float64,
            )
            for end in self.inputs
        }

    def value(self, text: str, end: dict[str, Any]) -> str | float:
        if end["kind"] == "category":
            return text
        if text.casefold() in self.marks:
            return np.nan
        if end["kind"] == "number":
            return float(text)
        date, offset = datetime.fromisoformat(text), self.encoding["utc_offsets"][end["column"]]
        if date.tzinfo and offset is not None:
            date = date.astimezone(timezone(timedelta(minutes=offset)))
        return date.replace(tzinfo=UTC).timestamp()


class Text:
    """One text or a pair, as numbers of words and hashes of their pieces."""

    def __init__(self, about: dict[str, Any], folder: Path) -> None:
        import regex

        self.encoding = about["encoding"]
        self.pattern = regex.compile(self.encoding["token_pattern"], regex.VERSION1)
        numbered = [(word, number) for number, word in enumerate(self.encoding["vocabulary"])]
        first = len(numbered) - self.encoding.get("num_added", 0)
        self.words, self.added = dict(numbered[:first]), dict(numbered[first:])

    def __call__(self, records: Records) -> Arrays:
        columns, most = self.encoding["columns"], self.encoding["max_length"]
        texts = [self.pattern.findall(text_of(record[column]))[:most] for record in records for column in columns]
        tokens = padded([list(map(self.word, text)) for text in texts])
        subwords = np.zeros((*tokens.shape, NUM_SUBWORDS), np.int64)
        for row, text in enumerate(texts):
            for place, pieces in enumerate(map(self.subwords, text)):
                subwords[row, place, : len(pieces)] = pieces
        if len(columns) == 1:
            return {"tokens": tokens, "subwords": subwords}
        numbers: dict[str, int] = {}
        words = padded([[numbers.setdefault(token.casefold(), len(numbers) + 1) for token in text] for text in texts])
        return {
            "tokens": tokens.reshape(len(records), 2, -1),
            "subwords": subwords.reshape(len(records), 2, -1, NUM_SUBWORDS),
            "matches": (words[::2, :, None] == words[1::2, None, :]) & (words[::2, :, None] != 0),
        }

    def folded(self, token: str) -> str:
        return token.casefold() if self.encoding["lowercase"] else token

    def word(self, token: str) -> int:
        return self.words.get(self.folded(token)) or self.added.get(token) or self.words[self.shape(token)]

    def subwords(self, token: str) -> list[int]:
        marked, size = f"<{self.folded(token)}>", self.encoding["num_subwords"] - 1
        runs = (marked[start : start + length] for length in (3, 4, 5) for start in range(len(marked) - length + 1))
        pieces = [self.shape(token), *islice(runs, NUM_SUBWORDS - 1)]
        return [1 + zlib.crc32(piece.encode(errors="surrogatepass")) % size for piece in pieces]

    @staticmethod
    def shape(token: str) -> str:
        if not token[0].isupper():
            return "<number>" if token[0].isdigit() else "<unknown>"
        return "<CAPITALS>" if len(token) > 1 and token.isupper() else "<Capitalized>"


class PretrainedText:
    def __init__(self, about: dict[str, Any], folder: Path) -> None:
        from tokenizers import Tokenizer

        self.encoding = about["encoding"]
        self.tokenizer: Any = Tokenizer.from_file(str(folder / "tokenizer.json"))

    def __call__(self, records: Records) -> Arrays:
        columns = self.encoding["columns"]
        rows = [self.tokenizer.encode(*(as_written(record[column]) for column in columns)) for record in records]
        return {
            "input_ids": padded([row.ids for row in rows], self.encoding["padding"]),
            "attention_mask": padded([row.attention_mask or [1] for row in rows]),
            "token_type_ids": padded([row.type_ids for row in rows]),
        }


class Picture:
    """Takes a path, or an image of Pillow's."""

    def __init__(self, about: dict[str, Any], folder: Path) -> None:
        self.name, self.encoding = about["inputs"][0]["name"], about["encoding"]

    def __call__(self, records: Records) -> Arrays:
        channels, height, width = self.encoding["shape"]
        images = (upright(record[self.encoding["columns"][0]], 2 * max(height, width)) for record in records)
        resized = [image.convert("L" if channels == 1 else "RGB").resize((width, height), BILINEAR) for image in images]
        pixels = np.stack(resized).reshape(-1, height, width, channels)
        scaled = (pixels - np.float32(self.encoding["mean"])) / np.float32(self.encoding["std"])
        return {self.name: scaled.transpose(0, 3, 1, 2)}


class PretrainedPicture:
    def __init__(self, about: dict[str, Any], folder: Path) -> None:
        from transformers import AutoImageProcessor  # which needs no torch for this

        self.column, self.mode = about["encoding"]["columns"][0], "L" if about["inputs"][0]["shape"][1] == 1 else "RGB"
        self.processor = AutoImageProcessor.from_pretrained(folder, backend="pil")

    def __call__(self, records: Records) -> Arrays:
        images = [upright(record[self.column]).convert(self.mode) for record in records]
        return dict(self.processor(images, return_tensors="np"))


READERS: dict[str, Any] = {
    "table": Table,
    "text": Text,
    "image": Picture,
    "pretrained_text": PretrainedText,
    "pretrained_image": PretrainedPicture,
}


def as_written(value: Any) -> str:
    """As a CSV would hold it."""
    if isinstance(value, str):
        return value.strip()
    return "" if value is None or value != value else str(value).lower().removesuffix(".0")


def text_of(value: Any) -> str:
    return unicodedata.normalize("NFKC", as_written(value))


def padded(rows: list[list[int]], filler: int = 0) -> Any:
    length = max(1, *map(len, rows))
    return np.array([row + [filler] * (length - len(row)) for row in rows], np.int64)


def upright(source: Any, least_side: int | None = None) -> Any:
    """In 8 bits, and on white where it is transparent. A large JPEG is decoded at a part of its size."""
    from PIL import Image, ImageOps

    image = source if isinstance(source, Image.Image) else Image.open(source)
    if least_side and image is not source:
        image.draft(None, (least_side, least_side))
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray((np.asarray(image) * (255 if image.mode == "F" else 255 / 65535)).round().astype("u1"))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image


if __name__ == "__main__":
    model, lines = Model(), iter(sys.argv[1:] or filter(str.strip, sys.stdin))
    while batch := list(map(json.loads, islice(lines, 64))):
        print("\n".join(map(json.dumps, model.predict(batch))))
