"""The example notebook, in a real kernel."""

import os
from pathlib import Path

import nbformat
from nbclient import NotebookClient

from tests.support import assert_same_weights, summary

ROOT = Path(__file__).parents[1]
INTERRUPT = """
import signal
trainkit.train(config, extensions=[lambda trainer: trainer.step == 30 and signal.raise_signal(signal.SIGINT)])
"""
GO_ON = """
trainkit.train(config, resume=True)
print(predicted["prediction"].dtype, (predicted["prediction"] == flats["sold"][1000:]).mean())
"""


def outputs(cell, kind):
    return [output for output in cell.outputs if output.output_type == kind]


def test_from_a_frame_to_predictions_and_through_an_interrupt(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    monkeypatch.setenv("IPYTHONDIR", str(Path("ipython").absolute()))
    notebook = nbformat.read(ROOT / "configs/examples/notebook.ipynb", as_version=4)
    interrupted = nbformat.v4.new_code_cell(INTERRUPT, metadata={"tags": ["raises-exception"]})
    resumed = nbformat.v4.new_code_cell(GO_ON)
    notebook.cells += [interrupted, resumed]
    NotebookClient(notebook, timeout=240).execute()

    training = next(cell for cell in notebook.cells if "summary = " in cell.source)
    (progress,), (result,) = outputs(training, "display_data"), outputs(training, "execute_result")
    steps = summary("runs/sold/1")["steps"]
    assert f'<progress value="{steps}" max="{steps}">' in progress.data["text/html"]
    assert "dev accuracy" in progress.data["text/html"]
    assert f"{summary('runs/sold/1')['test']['metrics']['accuracy']:.4f}</td>" in result.data["text/html"]
    assert sum(output.text.count("\n") for output in outputs(training, "stream")) < 8

    (error,) = outputs(interrupted, "error")
    assert error.ename == "Interrupted" and "runs/sold/2" in error.evalue
    printed = "".join(output.text for output in outputs(resumed, "stream"))
    assert "resuming from step 30" in printed
    assert_same_weights("runs/sold/1/last.pt", "runs/sold/2/last.pt")
    kind, accuracy = printed.split()[-2:]
    assert kind == "bool" and float(accuracy) > 0.8
