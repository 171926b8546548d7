"""Made-up data files, clean and messy. Each function writes into the working directory."""

import csv
import json
import random
import struct
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

SIZE = 40
TELLING = {"good": ["fine", "Great"], "bad": ["awful", "poor"], "mixed": ["no", "ÉGAL"]}
FILLERS = ["the", "film", "was", "plot", "quite", "12", "story"]
PHRASES = [[("Ann", "PER")], [("Bo", "PER"), ("Lind", "PER")], [("San", "LOC"), ("Remo", "LOC")], [("saw", "")]]
PHRASES += [[("left", ""), ("early", "")], [("and", "")]]


def write(name, text):
    Path(name).write_text(text, encoding="utf-8")
    return name


def table(name, rows):
    if name.endswith(".jsonl"):
        return write(name, "".join(json.dumps(row) + "\n" for row in rows))
    with Path(name).open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
    return name


def reviews(labels=tuple(TELLING), size=SIZE, seed=0):
    draw, rows = random.Random(seed), []
    for number in range(size):
        telling = list(TELLING.values())[number % len(labels) % len(TELLING)]
        words = [draw.choice(telling), *draw.choices(FILLERS, k=draw.randrange(5))]
        draw.shuffle(words)
        rows.append({"text": " ".join(words), "label": labels[number % len(labels)], "user": f"u{number // 4}"})
    return rows


def fasttext():
    lines = [f"__label__{row['label']} {row['text']}\n" for row in reviews(size=SIZE - 4)]
    return write("train.txt", "".join(lines) + "a fine film\na poor plot\na story\na great one\n")


def pairs(labels=("entailment", "contradiction")):
    draw, rows = random.Random(0), []
    for number in range(SIZE):
        first = draw.sample(["dog", "cat", "runs", "sleeps", "red", "old", "park"], draw.randint(2, 5))
        second = ["no"] * (number % len(labels) == 1) + first[: draw.randint(1, 3)]
        label = labels[number % len(labels)]
        rows.append({"sentence1": " ".join(first), "sentence2": " ".join(second), "gold_label": label})
    return table("train.jsonl", rows)


def sentences(name, spell=lambda mark, kind: f"{mark}-{kind}", outside="O"):
    draw, found = random.Random(0), []
    for _ in range(SIZE):
        words = [(n, *word) for phrase in draw.choices(PHRASES, k=draw.randint(1, 4)) for n, word in enumerate(phrase)]
        found.append([(word, spell("I" if n else "B", kind) if kind else outside) for n, word, kind in words])
    if name.endswith(".jsonl"):
        return table(name, [{"tokens": [w for w, _ in one], "tags": [tag for _, tag in one]} for one in found])
    if name.endswith(".conllu"):
        line = "{0}\t{1}\t_\t{2}\t_\t_\t0\tdep\t_\t_\n"
        return write(name, "".join("".join(line.format(n, *it) for n, it in enumerate(one, 1)) + "\n" for one in found))
    lines = (("".join(f"{w} {'NNP' if w.istitle() else 'X'} {tag}\n" for w, tag in one)) for one in found)
    return write(name, "\n".join(lines))


def verse():
    draw = random.Random(0)
    return write("train.txt", "".join(" ".join(draw.choices(["tick", "tock", "ding"], k=3)) + ".\n" for _ in range(24)))


def answers():
    rows = [{"prompt": f"{n} + {n % 3}?", "response": str(n + n % 3)} for n in range(SIZE)]
    return table("train.jsonl", rows)


def _stripes(number, draw):
    stripes = np.tile([0, 0, 180, 180], (8, 2))
    return (stripes.T if number % 2 else stripes)[:, :, None] + draw.integers(0, 70, (8, 8, 3))


def image_folders():
    draw = np.random.default_rng(0)
    for number in range(20):
        folder = Path("train", ("down", "across")[number % 2])
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(_stripes(number, draw).astype(np.uint8)).save(folder / f"{number}.png")
    return "train"


def idx_images():
    draw = np.random.default_rng(0)
    pixels = np.array([_stripes(number, draw)[:, :, 0] for number in range(SIZE)], np.uint8)
    Path("train-images-idx3-ubyte").write_bytes(struct.pack(">4I", 0x803, SIZE, 8, 8) + pixels.tobytes())
    Path("train-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, SIZE) + bytes([0, 1] * (SIZE // 2)))
    return "train-images-idx3-ubyte"


def fruit(seed=0, colours=("green", "red", "red", "blue")):
    draw, rows = random.Random(seed), []
    for number in range(SIZE):
        name, weight = [("apple", 150), ("plum", 90)][number % 2]
        row = {"weight": round(draw.gauss(weight, 30), 1), "colour": draw.choice(colours)}
        rows.append(row | {"age": draw.randrange(9) if number % 7 else None, "label": name})
    return rows


def prices():
    """With units, decimal commas, a mark for missing values and a column to split by."""
    draw, lines = random.Random(0), ["sold;length;rooms;label"]
    for number in range(SIZE):
        length, rooms = draw.uniform(5, 50), draw.randint(1, 4)
        cells = [f"{length:.1f} m", rooms if number % 9 else "?", f"{length / 2 + rooms:.2f}"]
        lines.append(";".join(map(str, [date(2024, 1, 1) + timedelta(3 * number), *cells])).replace(".", ","))
    return write("train.csv", "\n".join(lines) + "\n")


def large_numbers():
    """Float32 keeps only every 128th whole number here."""
    draw = random.Random(0)
    steps = [draw.randrange(600) for _ in range(SIZE)]
    rows = [{"at": 1_700_000_000 + n, "x": n / 7 + draw.random(), "label": 1_800_000_000 + 9 * n} for n in steps]
    return table("train.csv", rows)


def dates():
    draw, rows = random.Random(0), []
    for number in range(SIZE):
        day = date(2023, draw.randint(1, 4), draw.randint(1, 3))
        row = {
            "compact": f"{day:%Y%m%d}",
            "compact_time": f"{day:%Y%m%d}T101500",
            "squeezed": f"{day:%d%b%Y}",
            "named": f"{day:%d %B %Y}",
            "ordinal": f"{day:%B} {day.day}{('st', 'nd', 'rd')[day.day - 1]}, 2023",
            "weekday": f"{day:%a, %d %b %Y}",
            "month": f"{day:%Y-%m}",
            "named_month": f"{day:%b %Y}",
            "zoned": f"{day}T23:30:00{('Z', '+09:00', '-08:00')[number % 3]}",
            "named_zone": f"{day} 23:30 {('EST', 'CET')[number % 2]}",
            "month_first": f"{day + timedelta(12 * (number % 2)):%m/%d/%Y}",
            "respelled": f"{day:%d %b %Y}" if number % 4 == 0 else str(day),
        }
        rows.append(row | {"label": round(day.timetuple().tm_yday / 10 + draw.random(), 2)})
    return table("train.csv", rows)


def parquet_with_index():
    rows = [row | {"__index_level_0__": 3 * n} for n, row in enumerate(sorted(fruit(), key=lambda row: row["label"]))]
    data = pa.Table.from_pylist(rows)
    seconds = [1_700_000_000 + 40_000 * n for n in range(SIZE)]
    data = data.append_column("seen", pa.array(seconds, pa.timestamp("s", "+09:00")))
    data = data.append_column("id", pa.array([1234567890123456789 + 1001 * n for n in range(SIZE)]))
    metadata = {"pandas": json.dumps({"index_columns": ["__index_level_0__"], "columns": [], "column_indexes": []})}
    pq.write_table(data.replace_schema_metadata(metadata), "train.parquet")
    return "train.parquet"


def workbook():
    """`region` is merged over five rows each, and every third `double` is a formula without a saved value."""
    book = openpyxl.Workbook()
    book.active.append(["region", "weight", "double", "label"])
    for number, row in enumerate(fruit()):
        double = 2 * row["weight"] if number % 3 else f"=2*B{number + 2}"
        book.active.append([("north", "south")[number // 5 % 2], row["weight"], double, row["label"]])
    for top in range(2, SIZE + 2, 5):
        book.active.merge_cells(f"A{top}:A{top + 4}")
    book.save("train.xlsx")
    return "train.xlsx"


def rare_positives():
    draw = random.Random(0)
    rows = [{"x": round(draw.gauss(2 * (n % 50 == 0), 1), 2), "label": int(n % 50 == 0)} for n in range(200)]
    return table("train.csv", rows)


def odd_cells():
    """Lists, image paths and stray cells, all of which the release takes for categories or missing values."""
    rows = [
        row | {"tags": ("a,b", "b,a", "['a', 'c']")[n % 3], "photo": f"images/{n % 4}.png", "": n}
        for n, row in enumerate(fruit())
    ]
    for number, row in enumerate(rows):
        row["label"] = ("1", "0", "1.0", "0.0", "-")[number % 5]
    return table("train.csv", rows)


def word_vectors():
    draw = random.Random(0)
    lines = [" ".join([word, *(f"{draw.gauss(0, 1):.3f}" for _ in range(4))]) for word in [*FILLERS[:4], "fine"]]
    return write("vectors.txt", "\n".join(lines) + "\n")
