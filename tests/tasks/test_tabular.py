import json
import random
from pathlib import Path

import pytest
import torch
from sklearn.metrics import r2_score

import trainkit
from tests.support import assert_same_weights
from trainkit.data.splits.files import SplitRule
from trainkit.errors import InputError
from trainkit.metrics.errors import R2
from trainkit.tasks.tabular.task import Tabular

HEADER = "floor area,town,built,price"


def houses(count=80, unit=1000):
    generator, rows = random.Random(0), []
    for number in range(count):
        area, town = generator.uniform(30, 90), generator.choice(["Ayr", "Bath"])
        price = (area + 40 * (town == "Bath")) * unit
        rows.append(f"{area:.2f},{town},{1900 + number % 9 if number % 10 else ''},{price:.6g}")
    return rows


def write(rows, name="train.csv", header=HEADER):
    Path(name).write_text("\n".join([header, *rows] if header else rows) + "\n")
    return Path(name).absolute()


def fitted(path, *splits, **options):
    task = Tabular(path, *splits, **{"label": "price"} | options)
    task.fit()
    return task


def train(path, epochs=1, out="run", **data):
    data = {"type": "tabular", "train": str(path), "dev": 0.2, "label": "price"} | data
    config = {"data": data, "optimizer": {"lr": 0.005}, "trainer": {"epochs": epochs, "out": out}}
    Path("run.yaml").write_text(json.dumps(config))
    return trainkit.train("run.yaml")


def values(task, records):
    """The numbers that the model is given for them, in their own units."""
    seen = []
    task.predict(records, lambda samples: seen.extend(samples) or torch.zeros(len(samples), 1))
    numbers = torch.stack([inputs["numbers"] for inputs, _ in seen])
    return (numbers * task.encoder.scale.T + task.encoder.center.T).tolist()


@pytest.mark.parametrize("unit", [1e-9, 1e12])
def test_numbers_are_learnt_and_predicted_in_any_unit(unit):
    path = write(houses(unit=unit))
    scores = train(path, epochs=25)["best"]["metrics"]
    assert list(scores) == ["loss", "rmse", "mae", "r2"]
    assert scores["r2"] > 0.85
    assert scores["rmse"] < 12 * unit
    path.unlink()
    (result,) = trainkit.load("run").predict([{"Floor Area": 60, "town": "Bath", "built": None}])
    assert result["prediction"] / unit == pytest.approx(100, rel=0.2)


def test_classes_get_their_own_metrics_and_every_odd_row_a_prediction(capfd):
    assert list(train(write(houses()), label="town")["best"]["metrics"]) == ["loss", "accuracy", "macro_f1", "auroc"]
    trained = trainkit.load("run")
    new = write(["50,,1e20", "lots,NA,"], "new.csv", "floor area,built,price")
    results = [*trained.predict_file(new, probabilities=True), *trained.predict([{}], probabilities=True)]
    assert [sum(result["probabilities"].values()) for result in results] == pytest.approx([1, 1, 1])
    assert "new.csv:3: 'lots' in 'floor area' is no number" in capfd.readouterr().err


def test_the_same_table_saved_otherwise_gives_the_same_weights():
    rows = houses(unit=1.1)
    train(write(rows), out="plain")
    other = [";".join(reversed(row.replace(",,", ",NA,").split(","))).replace(".", ",") for row in rows]
    train(write([*other, "Total;;;9"], "other.csv", "sep=;\r\nHouses\n\n PRICE ;Built;Town;Floor_Area"), out="other")
    assert_same_weights("plain/last.pt", "other/last.pt")


@pytest.mark.parametrize(("row", "column"), [("large,Ayr,1900,5", "floor area"), ("50,Ayr,1900,large", "price")])
@pytest.mark.parametrize("split", ["train", "dev"])
def test_a_stray_word_is_reported_with_its_line(row, column, split):
    paths = {name: write([*houses(), *[row] * (name == split)], f"{name}.csv") for name in ("train", "dev")}
    with pytest.raises(InputError, match=f"{split}.csv:82: 'large' in '{column}' is no number.*data.missing"):
        fitted(*paths.values()).dataset("dev")
    assert len(fitted(*paths.values(), missing=["large"]).dataset(split)) == 80 + (column != "price")


def test_a_number_with_two_readings_needs_other_cells_or_the_option():
    rows = [f"1.{200 + number};{number}" for number in range(30)]
    with pytest.raises(InputError, match=r"train.csv:2: .*'x' could be 1.2 or 1200; set data.decimal"):
        fitted(write(rows, header="x;price"))
    for extra, options, center in [
        ([], {"decimal": "point"}, 1.2145),
        ([], {"decimal": "comma"}, 1214.5),
        (["0.5;3"], {}, 1.214),
        (["1.229;3,5"], {}, 1215),
    ]:
        assert fitted(write(rows + extra, header="x;price"), **options).encoder.center.item() == pytest.approx(center)


def test_in_prediction_a_row_or_else_train_settles_the_decimal_mark():
    task = fitted(write(houses()))
    records = [{"built": "1.900", "floor area": "50,5"}, {"built": 1900, "floor area": "50.125"}]
    assert values(task, records) == [pytest.approx([1900, 50.5]), pytest.approx([1900, 50.125])]
    with pytest.raises(InputError, match=r"data\.decimal"):
        values(task, [records[0], {"built": 1900, "floor area": "50,125"}])


def test_typed_numbers_are_never_in_doubt_and_late_keys_count():
    rows = [json.dumps({"x": 1.125 + n, "price": 2.125 + n} | ({"late": n} if n > 5 else {})) for n in range(30)]
    task = fitted(write(rows, "train.jsonl", ""))
    assert task.encoder.names == ["late", "x"]
    assert task.dataset("train")[0][0]["numbers"].isnan().tolist() == [True, False]
    assert task.dataset("train")[0][1] == 2.125


def test_state_comes_from_train_alone_and_unseen_categories_are_unknown(capfd):
    task = fitted(write(houses()), write(["9999,Cork,1900,5", "50,BATH,1900,5"], "dev.csv"))
    assert task.encoder.center[1] < 90
    codes = task.dataset("dev").inputs["categories"].flatten().tolist()
    assert codes == [0, task.encoder.categories["town"].known["bath"]]
    assert "dev.csv:2: 'town' has 1 cell" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("options", "numbers", "categories"),
    [
        ({"features": ["Town", "built"]}, ["built"], ["Town"]),
        ({"ignore": ["TOWN"]}, ["built", "floor area"], []),
        ({"categorical": ["built"], "ignore": ["floor_area"]}, [], ["built", "town"]),
        ({"split": SplitRule(group="town")}, ["built", "floor area"], []),
    ],
)
def test_picking_columns(options, numbers, categories):
    encoder = fitted(write(houses()), 0.5, **options).encoder
    assert (list(encoder.numbers), list(encoder.categories)) == (numbers, categories)


@pytest.mark.parametrize("features", [["town"], ["built"]])
def test_a_table_of_one_kind_of_column_trains(features):
    assert train(write(houses()), features=features)["best"]["metrics"]["rmse"] < 50_000


@pytest.mark.parametrize(
    ("header", "options", "message"),
    [
        (HEADER, {"ignore": ["twon"]}, "data.ignore.0: .*did you mean town"),
        (HEADER, {"features": ["Price"]}, "data.features: 'price' is the label"),
        (HEADER, {"ignore": ["floor area", "town", "built"]}, "no column beside 'price'"),
        (HEADER, {"label": "town", "label_type": "numbers"}, "in 'town' is no number.*data.label_type"),
        ("a,town,a,price", {}, "columns 1, 3 are all named 'a'"),
    ],
)
def test_mistakes_in_the_choice_of_columns(header, options, message):
    with pytest.raises(InputError, match=message):
        fitted(write(houses(), header=header), **options)


def test_label_type_overrules_the_values_and_rows_without_a_number_are_counted(capfd):
    path = write([*houses(), "50,Ayr,NA,5"])
    assert fitted(path, label="built").facts()["num_classes"] == 10
    assert fitted(path, label="built", label_type="numbers").facts()["target_mean"] == pytest.approx(1904, abs=1)
    assert "train.csv:82: dropped 1 row with the missing value 'NA'" in capfd.readouterr().err


def test_dates_and_units_become_numbers_however_they_are_written():
    def numbers(date, unit):
        rows = [f"{date.format(day)},{day}{unit},{day}.5" for day in range(1, 29)]
        return torch.tensor(fitted(write(rows, header="sold,size,price")).dataset("train").inputs["numbers"])

    assert numbers("2024-02-{:02}", "").shape == (28, 5)
    for date in ("{}/2/2024", "2/{}/24", "{} Feb 2024"):
        assert torch.equal(numbers(date, " m2"), numbers("2024-02-{:02}", ""))
    with pytest.raises(InputError, match="day or the month"):
        fitted(write([f"{day}/2/2024,{day}.5" for day in range(1, 13)], header="sold,price"))


def test_a_file_to_predict_needs_every_input_but_no_label_even_without_a_header():
    task = fitted(write(houses(), header=""), columns=HEADER.split(","))
    assert list(task.records(write(["50,Ayr,"], "new.csv", ""))) == [
        (1, {"floor area": "50", "town": "Ayr", "built": ""})
    ]
    with pytest.raises(InputError, match=r"^[^ ]*new.csv:1: the model needs the column 'built' beside .*; add it"):
        list(fitted(write(houses())).records(write(["50,Ayr"], "new.csv", "floor area,town")))


@pytest.mark.parametrize(
    ("content", "remark"),
    [
        ("built,town,floor area\n1900,Ayr,50", ""),
        ("50,Ayr,1900", "without the label 'price', as the columns floor area, town, built;"),
        ("50,Ayr,1900,7", "as the columns floor area, town, built, price;"),
    ],
)
def test_columns_taken_by_place_are_noted_and_a_header_overrules_them(capfd, content, remark):
    task = fitted(write(houses(), header=""), columns=HEADER.split(","))
    capfd.readouterr()
    ((_, record),) = task.records(write([content], "new.csv", ""))
    assert (record["floor area"], record["built"]) == ("50", "1900")
    notes = capfd.readouterr().err
    assert remark in notes if remark else not notes


@pytest.mark.parametrize(
    ("middle", "end", "num_kept", "remark"),
    [
        ([], ["Total:", "Average"], 0, ":22: dropped 2 rows of totals"),
        (["Subtotal"], ["Sub-total", "Grand Total"], 0, ":12: dropped 3 rows of totals"),
        (["Total"], ["Total"], 2, ":12: kept 2 rows opening with a word like 'total'"),
        (["North total"], ["Total"], 1, ":12: kept 1 row opening"),
        (["Average"], ["Average"], 2, "read as categories: name"),
    ],
)
def test_rows_of_totals_are_dropped_unless_they_could_be_a_category(capfd, middle, end, num_kept, remark):
    names = [*"ab" * 5, *middle, *"ab" * 5, *end]
    task = fitted(write([f"{name},{number}.5" for number, name in enumerate(names)], header="name,price"))
    assert task.num_samples == 20 + num_kept
    assert remark in capfd.readouterr().err


@pytest.mark.parametrize("spelling", ["EUR {}", "R$ {}", "Rs.{}", "{} kg"])
def test_a_unit_on_either_side_leaves_inputs_and_labels_numbers(spelling):
    rows = [f"{spelling.format(number - 3.5)},{spelling.format(number % 15)}" for number in range(60)]
    task = fitted(write(rows, header="cost,price"))
    assert task.facts()["target_mean"] == 7
    assert values(task, [{"cost": spelling.format(-2.5)}, {"cost": "4"}]) == [pytest.approx([-2.5]), pytest.approx([4])]


@pytest.mark.parametrize("shape", [(10,), (10, 3)])
def test_r2_agrees_with_scikit_learn(shape):
    generator = torch.Generator().manual_seed(0)
    target = torch.randn(shape, generator=generator, dtype=torch.float64) + 1e9
    output = target + torch.randn(shape, generator=generator) / 2
    first, second = (R2().update(output[part], target[part]) for part in (slice(3), slice(3, None)))
    assert R2().compute({key: first[key] + second[key] for key in first}) == pytest.approx(r2_score(target, output))
