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
from http.client import HTTPException
from pathlib import Path

SOURCES = Path(__file__).with_name("sources.tsv")
TREC_TABLES = {"train_5500.label": "train.tsv", "TREC_10.label": "test.tsv"}
WNUT_TEXTS = {
    "wnut17train.conll": "train.jsonl",
    "emerging.dev.conll": "dev.jsonl",
    "emerging.test.annotated": "test.jsonl",
}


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


def convert_cmudict(source: Path) -> None:
    """The first variant of each word of a to z and apostrophes, without stress. Every twentieth word is test."""
    entries = (line.partition("#")[0].split() for line in source.read_text("utf-8").splitlines())
    words = [(word, re.sub(r"\d", "", " ".join(sounds))) for word, *sounds in entries if re.fullmatch("[a-z']+", word)]
    for name, is_test in (("train.tsv", False), ("test.tsv", True)):
        rows = [f"{word}\t{sounds}\n" for place, (word, sounds) in enumerate(words) if (place % 20 == 0) == is_test]
        source.with_name(name).write_text("word\tsounds\n" + "".join(rows), "utf-8")


def split_reviews(source: Path) -> None:
    """Every fifth row, from the first, is test."""
    text = zipfile.Path(source, "Womens Clothing E-Commerce Reviews.csv").read_text("utf-8")
    header, *rows = csv.reader(text.splitlines(keepends=True))
    for name, is_test in (("train.csv", False), ("test.csv", True)):
        with source.with_name(name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([header, *(row for n, row in enumerate(rows) if (n % 5 == 0) == is_test)])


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
        if path.name in TREC_TABLES and not (table := path.with_name(TREC_TABLES[path.name])).exists():
            convert_trec(path, table)
        if path.name in WNUT_TEXTS and not (texts := path.with_name(WNUT_TEXTS[path.name])).exists():
            convert_wnut(path, texts)
        if path.name == "cmudict.dict" and not path.with_name("test.tsv").exists():
            convert_cmudict(path)
        if path.name == "reviews.csv.zip" and not path.with_name("test.csv").exists():
            split_reviews(path)
    return num_failed


if __name__ == "__main__":
    sys.exit(1 if fetch(Path(sys.argv[1])) else 0)
