"""Tries trainkit against MLflow's own servers, on a port of this machine. It needs the whole of `mlflow`.

    python benchmarks/mlflow_servers.py FOLDER [--mlflow path/to/bin/mlflow]

A run logs to `mlflow server`, which is killed in mid-run and started again. Its export then goes behind
`mlflow models serve`. FOLDER must be new.
"""

import argparse
import json
import os
import random
import signal
import socket
import subprocess
import sys
import time
from contextlib import redirect_stdout, suppress
from io import StringIO
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

import torch

import trainkit
from trainkit.workflows.export import export

STEPS, KILLED_AT, BACK_AT = 400, 100, 200
RETRY_SECONDS = 61


class Server:
    def __init__(self, *command: str) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self.command = [*command, "--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
        self.url = f"http://127.0.0.1:{port}"

    def start(self) -> None:
        variables = {
            key: value for key, value in os.environ.items() if key not in ("MLFLOW_TRACKING_URI", "PYTHONPATH")
        }
        variables["PATH"] = os.pathsep.join([str(Path(self.command[0]).parent), variables["PATH"]])
        with Path("servers.log").open("a") as log:
            self.process = subprocess.Popen(self.command, env=variables, stdout=log, stderr=log, process_group=0)
        while self.process.poll() is None:
            with suppress(OSError), urlopen(f"{self.url}/health"):
                return
            time.sleep(1)
        sys.exit("a server did not start; see servers.log")

    def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


def config(out: str, *writers: str) -> dict[str, Any]:
    data = {"type": "tabular", "train": "fruit.csv", "dev": 0.2, "label": "fruit"}
    trainer = {"max_steps": STEPS, "print_every_step": 1, "out": out, "writers": list(writers)}
    return {"data": data, "model": {"type": "tabular_mlp", "hidden": [8]}, "trainer": trainer}


def track(server: Server) -> None:
    from mlflow import MlflowClient

    def held(key: str) -> tuple[Any, list[tuple[int, float]]]:
        client = MlflowClient()
        (run,) = client.search_runs([client.get_experiment_by_name("trainkit").experiment_id])
        return run, sorted((one.step, one.value) for one in client.get_metric_history(run.info.run_id, key))

    def outage(trainer: Any) -> None:
        if trainer.step == KILLED_AT:
            server.kill()
            time.sleep(RETRY_SECONDS / 3)  # until the writer is due again
        elif trainer.step == BACK_AT:
            back = time.monotonic() + RETRY_SECONDS
            server.start()
            time.sleep(max(back - time.monotonic(), 0))
        elif trainer.step == STEPS - 1:
            print(f"before the end, the server had caught up to step {held('train/loss')[1][-1][0]}", file=sys.stderr)

    os.environ["MLFLOW_TRACKING_URI"] = server.url
    with redirect_stdout(StringIO()) as printed:
        trainkit.train(config("tracked", "mlflow"), extensions=[outage])
    rows = list(map(json.loads, Path("tracked/metrics.jsonl").read_text("utf-8").splitlines()))
    for key in ("train/loss", "dev/accuracy"):
        run, found = held(key)
        wanted = [(row["step"], row[key]) for row in rows if key in row]
        print(f"{key}: the server has {len(found)} values, the folder {len(wanted)}; equal: {found == wanted}")
    print(f"status: {run.info.status}; the client wrote to standard output: {server.url in printed.getvalue()}")
    trainkit.train(config("alone"))
    weights = [trainkit.load(run).model.state_dict().values() for run in ("tracked", "alone")]
    print(f"the weights are those of a run with no tracker: {all(map(torch.equal, *weights))}")


def ask(server: Server) -> None:
    records = [{"weight": 150, "colour": "red"}, {"weight": None, "colour": " BLUE"}]
    body = json.dumps({"dataframe_records": records}).encode()
    with urlopen(Request(f"{server.url}/invocations", body, {"Content-Type": "application/json"})) as response:
        found = json.load(response)["predictions"]
    for one, row in zip(found, trainkit.load("tracked").predict(records, probabilities=True), strict=True):
        is_equal = list(one.values()) == [row["prediction"], *row["probabilities"].values()]
        print(f"served {one}; equal to predict: {is_equal}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--mlflow", default=str(Path(sys.executable).with_name("mlflow")))
    arguments = parser.parse_args()
    mlflow, draw = str(Path(arguments.mlflow).absolute()), random.Random(0)
    arguments.folder.mkdir()
    os.chdir(arguments.folder)
    os.environ |= {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    kinds = [("apple", 150, "red"), ("plum", 90, "blue")] * 200
    rows = [f"{fruit},{draw.gauss(weight, 30):.1f},{draw.choice([colour, 'green'])}" for fruit, weight, colour in kinds]
    Path("fruit.csv").write_text("\n".join(["fruit,weight,colour", *rows]), "utf-8")
    tracking = Server(mlflow, "server", "--backend-store-uri", "sqlite:///server.db")
    scoring = Server(mlflow, "models", "serve", "-m", "exported", "--env-manager", "local")
    for server, use in ((tracking, track), (scoring, ask)):
        if server is scoring:
            export(Path("tracked"), "mlflow", Path("exported"))
        try:
            server.start()
            use(server)
        finally:
            server.kill()


if __name__ == "__main__":
    main()
