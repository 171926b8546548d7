"""An MLflow model, behind the function that `mlflow models serve` calls for a request."""

import base64
import json
import sys
from pathlib import Path

import pytest

from tests.workflows.export.test_raw import MLP, listings, sample, train

EXPORT = ("export", "run", "--format", "mlflow", "--output", "out")


@pytest.fixture
def served(cli, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setattr(sys, "path", list(sys.path))
    from mlflow import pyfunc
    from mlflow.pyfunc.scoring_server import invocations

    def start():
        assert cli(*EXPORT).status == 0
        Path("run").rename("gone")
        model = pyfunc.load_model("out", suppress_warnings=True)
        return lambda body: json.loads(invocations(json.dumps(body), "application/json", model, None).response)

    return start


def test_a_table_in_each_form_of_request(cli, served):
    trained = train(cli, listings(label="sold", features=["size", "town"]), MLP)
    records = [{"size": 31, "town": "Oslo"}, {"size": None, "town": "Rome"}]
    rows = trained.predict(records, probabilities=True)
    wanted = [
        {"prediction": row["prediction"]} | {f"probability_{label}": p for label, p in row["probabilities"].items()}
        for row in rows
    ]
    post = served()
    split = {"columns": ["size", "town"], "data": [[31, "Oslo"], [None, "Rome"]]}
    for body in [
        {"dataframe_records": records},
        {"dataframe_split": split},
        {"inputs": records},
        {"instances": records},
    ]:
        assert post(body) == {"predictions": wanted}
    assert post({"inputs": records[0]})["predictions"] == [pytest.approx(wanted[0])]
    with pytest.raises(Exception, match="row 0: 'size' is 'big'"):
        post({"dataframe_records": [{"size": "big"}]})

    assert Path("out/code/trainkit/inference/load.py").exists()
    needed = [line.partition("==")[0] for line in Path("out/requirements.txt").read_text().split()]
    assert "torch" in needed and not {"trainkit", "transformers"} & set(needed)
    assert cli("export", "gone", *EXPORT[2:], "--overwrite").status == 0


def test_an_image_comes_in_the_request_and_never_as_a_path(cli, served):
    trained = train(cli, sample("image_classification"), {"type": "mlp", "hidden": [4]})
    post, file = served(), Path("test/down/0.png")
    (found,) = post({"dataframe_records": [{"image": base64.b64encode(file.read_bytes()).decode()}]})["predictions"]
    assert found["probability_down"] == trained.predict({"image": file}, probabilities=True)[0]["probabilities"]["down"]
    with pytest.raises(Exception, match="paths and URLs are not opened"):
        post({"dataframe_records": [{"image": str(file)}]})
