"""Runs an ONNX export of a built-in model without trainkit or torch. Copy it, or port the part that you need.

python run_onnx.py exported/model.onnx '{"text": "Who wrote Hamlet?"}'
"""

import json
import sys
import unicodedata
import zlib
from datetime import UTC, datetime, timedelta, timezone
from itertools import groupby
from pathlib import Path

import numpy as np
import onnxruntime
import regex
from PIL import Image, ImageOps

NO_NUMBER = ("", "NA", "na", "n/a", "nan", "null", "none", "?", "-")


class Exported:
    def __init__(self, path):
        described = json.loads(Path(f"{path}.json").read_text("utf-8"))
        self.task, self.encoding = described["task"], described["encoding"]
        if "files" in self.encoding:
            sys.exit(f"a pretrained model's inputs come from its own files: {', '.join(self.encoding['files'])}")
        self.session = onnxruntime.InferenceSession(path)
        vocabulary = self.encoding.get("vocabulary", [])
        first = len(vocabulary) - self.encoding.get("num_added", 0)
        self.words, self.added = numbered(vocabulary[:first], 0), numbered(vocabulary[first:], first)

    def run(self, record):
        """The outputs by name, for a batch of this one record."""
        inputs = getattr(self, self.task)(record)
        loader = {end.name: array[None] for end, array in zip(self.session.get_inputs(), inputs, strict=True)}
        return dict(zip([end.name for end in self.session.get_outputs()], self.session.run(None, loader), strict=True))

    def predict(self, record):
        if self.task == "text_to_text":
            return self.write(record)
        outputs, labels = self.run(record), self.encoding.get("labels")
        if "emissions" in outputs:
            return [labels[tag] for tag in best_path(outputs["emissions"][0], outputs.get("transitions"))]
        scores = outputs["output"][0]
        if self.task == "language_modeling":
            return self.encoding["characters"][scores[-1, 1:].argmax()]
        return labels[scores.argmax()] if labels else scores.item() + self.encoding.get("offset", 0)

    def write(self, record):
        """Greedily. The tokens before `end` are never written."""
        end, side, written = self.encoding["end"], self.encoding["target"], []
        while len(written) < self.encoding["max_new_tokens"]:
            if (token := end + self.run(record | {"written": written})["output"][0, -1, end:].argmax()) == end:
                break
            written.append(token)
        return (" " if side["unit"] == "words" else "").join(side["tokens"][token] for token in written).strip()

    def text_to_text(self, record):
        side, end = self.encoding["source"], self.encoding["end"]
        text, known = (
            self.encoding["source_prefix"] + record[self.encoding["columns"][0]].strip(),
            numbered(side["tokens"], 0),
        )
        tokens = [
            known.get(one, self.encoding["unknown"]) for one in (text.split() if side["unit"] == "words" else text)
        ]
        return np.array([*tokens[: self.encoding["max_length"] - 1], end]), np.array([end, *record["written"]])

    def text_classification(self, record):
        return [part[0] for part in self.sentence_pair(record)[:2]]

    def sentence_pair(self, record):
        texts = [self.split(record[column])[: self.encoding["max_length"]] for column in self.encoding["columns"]]
        length = max(1, *map(len, texts))
        tokens, subwords = np.zeros((len(texts), length), np.int64), np.zeros((len(texts), length, 24), np.int64)
        for side, text in enumerate(texts):
            for place, token in enumerate(text):
                tokens[side, place], subwords[side, place] = self.word(token), self.subwords(token)
        matches = np.zeros((length, length), bool)
        for place, token in enumerate(texts[0]):
            matches[place, : len(texts[-1])] = [token.casefold() == other.casefold() for other in texts[-1]]
        return tokens, subwords, matches

    def sequence_labeling(self, record):
        tokens = record[self.encoding["columns"][0]]
        if isinstance(tokens, str):  # cut before normalizing, so that `finditer` would give each token's offsets
            tokens = regex.findall(self.encoding["token_pattern"], tokens, regex.VERSION1)
        tokens = [nfkc(token) for token in tokens]
        spellings = [token if len(token) <= 14 else token[:6] + token[-8:] for token in tokens]
        known = numbered(self.encoding["characters"], 3)
        characters = [padded([2, *(known.get(one, 1) for one in spelling), 2], 16) for spelling in spellings]
        shapes = ["".join([kind for kind, _ in groupby(map(unicodedata.category, one))][:4]) for one in spellings]
        features = [looked_up(shapes, self.encoding["shapes"])]
        for column, values in self.encoding["features"].items():
            features.append(looked_up(record.get(column, [None] * len(tokens)), values))
        return np.array([self.word(token) for token in tokens]), np.array(characters), np.array(features).T

    def language_modeling(self, record):
        known, text = numbered(self.encoding["characters"], 1), record[self.encoding["columns"][0]]
        tokens = [*self.encoding["before_prompt"], *(known.get(one, 0) for one in text), *self.encoding["after_prompt"]]
        return [np.array(tokens[-self.encoding["context_length"] :])]

    def image_classification(self, record):
        channels, height, width = self.encoding["shape"]
        image = ImageOps.exif_transpose(Image.open(record["image"])).convert("RGBA")
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
        image = image.convert("L" if channels == 1 else "RGB").resize((width, height), Image.Resampling.BILINEAR)
        pixels = (np.asarray(image).reshape(height, width, channels) - self.encoding["mean"]) / self.encoding["std"]
        return [pixels.transpose(2, 0, 1).astype(np.float32)]

    def tabular(self, record):
        """Takes numbers with a decimal point, and dates in ISO format."""
        numbers, categories = [], []
        for column in self.encoding["numbers"]:
            cell = record.get(column["column"])
            is_missing = category(cell) in (*NO_NUMBER, *self.encoding["missing"])
            value = np.nan if is_missing else date_part(cell, column) if column["part"] else float(cell)
            numbers.append((value - column["center"]) / column["scale"])
        for column in self.encoding["categories"]:
            value = category(record.get(column["column"]))
            categories.append(numbered(column["values"], 1).get("" if value in self.encoding["missing"] else value, 0))
        return np.array(numbers, np.float32).clip(-1e9, 1e9), np.array(categories, np.int64)

    def split(self, text):
        return regex.findall(self.encoding["token_pattern"], nfkc(text), regex.VERSION1)

    def folded(self, token):
        return token.casefold() if self.encoding["lowercase"] else token

    def word(self, token):
        return self.words.get(self.folded(token)) or self.added.get(token) or self.words[stand_in(token)]

    def subwords(self, token):
        marked = f"<{self.folded(token)}>"
        runs = [marked[start : start + size] for size in (3, 4, 5) for start in range(len(marked) - size + 1)]
        pieces = [stand_in(token), *runs][:24]
        return padded([1 + zlib.crc32(piece.encode()) % (self.encoding["num_subwords"] - 1) for piece in pieces], 24)


def best_path(emissions, transitions):
    """The Viterbi algorithm. The last row and column of `transitions` stand for the sentence's start and end."""
    if transitions is None:
        return emissions.argmax(1)
    scores, pointers = transitions[-1, :-1] + emissions[0], []
    for emitted in emissions[1:]:
        moves = scores[:, None] + transitions[:-1, :-1]
        scores = moves.max(0) + emitted
        pointers.append(moves.argmax(0))
    path = [(scores + transitions[:-1, -1]).argmax()]
    for previous in reversed(pointers):
        path.append(previous[path[-1]])
    return path[::-1]


def stand_in(token):
    if token[0].isdigit():
        return "<number>"
    if not token[0].isupper():
        return "<unknown>"
    return "<CAPITALS>" if len(token) > 1 and token.isupper() else "<Capitalized>"


def category(cell):
    text = " ".join(nfkc("" if cell is None else str(cell)).split())
    if number := regex.fullmatch(r"(-?\d+)[.,](\d+)", text):
        return f"{number[1]}.{number[2]}" if number[2].strip("0") else number[1]
    return text.casefold().removesuffix(".") if len(text) > 2 or text.lower() == "no" else text


def date_part(cell, column):
    date = datetime.fromisoformat(cell)
    if date.tzinfo and column.get("utc_offset") is not None:
        date = date.astimezone(timezone(timedelta(minutes=column["utc_offset"])))
    date = date.replace(tzinfo=UTC)
    return {
        "days": date.timestamp() / 86400,
        "day_of_year": date.timetuple().tm_yday,
        "weekday": date.weekday(),
        "hour": date.hour + date.minute / 60,
    }[column["part"]]


def nfkc(text):
    return unicodedata.normalize("NFKC", text)


def numbered(values, first):
    return {value: number for number, value in enumerate(values, first)}


def looked_up(values, known):
    numbers = numbered(known, 3)
    return [numbers.get(value, 1) for value in values]


def padded(numbers, size):
    return numbers + [0] * (size - len(numbers))


if __name__ == "__main__":
    print(Exported(sys.argv[1]).predict(json.loads(sys.argv[2])))
