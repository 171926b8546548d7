"""Downloads the public data sets that the recipes use, checks them, and converts some.

    python benchmarks/fetch.py FOLDER

The hash of a gzipped file in sources.tsv is that of its contents, since mirrors pack them differently.
"""

import csv
import gzip
import hashlib
import itertools
import json
import re
import shutil
import sys
import urllib.request
import zipfile
import zlib
from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path

SOURCES = Path(__file__).with_name("sources.tsv")


def has_hash(path: Path, sha256: str) -> bool:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == sha256
    except (OSError, EOFError, zlib.error):
        return False


def download(url: str, path: Path, sha256: str) -> None:
    if path.exists():
        raise OSError("a file with other contents is there already; move it away")
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_name(f".partial-{path.name}")
    try:
        with urllib.request.urlopen(url, timeout=60) as response, aside.open("wb") as file:
            shutil.copyfileobj(response, file)
        if not has_hash(aside, sha256):
            raise OSError("the download does not have the listed hash")
        aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)


def convert_trec(source: Path, table: Path) -> None:
    """From Latin-1 lines of `COARSE:fine text` to UTF-8 with the coarse label."""
    pairs = (line.split(" ", 1) for line in source.read_text("latin-1").split("\n") if line)
    table.write_text("label\ttext\n" + "".join(f"{label.split(':')[0]}\t{text}\n" for label, text in pairs), "utf-8")


def convert_wnut(source: Path, texts: Path) -> None:
    """From a token and its tag on each line to texts, with a space between tokens, and spans by character."""
    records, lines = [], (line.split("\t") for line in source.read_text("utf-8").split("\n"))
    for rows in (rows for is_sentence, rows in itertools.groupby(lines, any) if is_sentence):
        text, spans = "", []
        for token, tag in rows:
            if tag.startswith("B-"):
                spans.append({"start": len(text), "end": None, "label": tag[2:]})
            if tag != "O":
                spans[-1]["end"] = len(text) + len(token)
            text += f"{token} "
        records.append(json.dumps({"text": text[:-1], "spans": spans}, ensure_ascii=False) + "\n")
    texts.write_text("".join(records), "utf-8")


def convert_cmudict(source: Path, train: Path, test: Path) -> None:
    """The first variant of each word of a to z and apostrophes, without stress. Every twentieth word is test."""
    entries = (line.partition("#")[0].split() for line in source.read_text("utf-8").splitlines())
    words = [(word, re.sub(r"\d", "", " ".join(sounds))) for word, *sounds in entries if re.fullmatch("[a-z']+", word)]
    for path, is_test in ((train, False), (test, True)):
        rows = [f"{word}\t{sounds}\n" for place, (word, sounds) in enumerate(words) if (place % 20 == 0) == is_test]
        path.write_text("word\tsounds\n" + "".join(rows), "utf-8")


def split_reviews(source: Path, train: Path, test: Path) -> None:
    """Every fifth row, from the first, is test."""
    text = zipfile.Path(source, "Womens Clothing E-Commerce Reviews.csv").read_text("utf-8")
    header, *rows = csv.reader(text.splitlines(keepends=True))
    for path, is_test in ((train, False), (test, True)):
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([header, *(row for n, row in enumerate(rows) if (n % 5 == 0) == is_test)])


# For a downloaded file, how it is converted, and the files that this writes beside it.
CONVERSIONS: dict[str, tuple[Callable[..., None], list[str]]] = {
    "trec/train_5500.label": (convert_trec, ["train.tsv"]),
    "trec/TREC_10.label": (convert_trec, ["test.tsv"]),
    "wnut17/wnut17train.conll": (convert_wnut, ["train.jsonl"]),
    "wnut17/emerging.dev.conll": (convert_wnut, ["dev.jsonl"]),
    "wnut17/emerging.test.annotated": (convert_wnut, ["test.jsonl"]),
    "cmudict/cmudict.dict": (convert_cmudict, ["train.tsv", "test.tsv"]),
    "clothing_reviews/reviews.csv.zip": (split_reviews, ["train.csv", "test.csv"]),
}


def fetch(folder: Path, sources: Path = SOURCES) -> int:
    """Returns the number of files that could not be had. One failure does not stop the others."""
    num_failed = 0
    for row in csv.DictReader(sources.read_text().splitlines(), delimiter="\t"):
        path = folder / row["path"]
        try:
            if not has_hash(path, row["sha256"]):
                download(row["url"], path, row["sha256"])
                print(f"downloaded {path}")
        except (OSError, HTTPException) as error:
            print(f"{path}: {error} ({row['url']})", file=sys.stderr)
            num_failed += 1
            continue
        if row["path"] in CONVERSIONS:
            convert, names = CONVERSIONS[row["path"]]
            if not all(path.with_name(name).exists() for name in names):
                convert(path, *map(path.with_name, names))
    return num_failed


if __name__ == "__main__":
    sys.exit(1 if fetch(Path(sys.argv[1])) else 0)
