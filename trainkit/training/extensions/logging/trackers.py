"""MLflow and Weights & Biases as writers."""

import os
import re
import time
from typing import Annotated, Any

from trainkit.registry import register
from trainkit.signature import about
from trainkit.training.extensions.logging.tracker import Row, Tracker, numbers_in

RunName = Annotated[str | None, about("default: the run's folder")]

_MLFLOW_DEFAULTS = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",  # its own retries would hold up training for minutes
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
    "MLFLOW_DISABLE_TELEMETRY": "true",  # that thread draws from `random`, which would change the run
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",  # it would spoil --json, and show any password in the address
}
_MLFLOW_STATUSES = {"finished": "FINISHED", "failed": "FAILED", "interrupted": "KILLED"}
_KEY_TAG = "trainkit_key"
_WANDB_SETTINGS = {
    "console": "off",
    "quiet": True,
    **{f"{phase}_timeout": 60.0 for phase in ("login", "init", "finish")},
    # The command line, the git remote and the installed packages' addresses may all hold a credential.
    **dict.fromkeys(("x_disable_meta", "x_disable_machine_info", "x_disable_stats", "disable_git"), True),
    **dict.fromkeys(("save_code", "x_save_requirements"), False),
}


@register("writer", "mlflow")
class MLflow(Tracker):
    """Sends the config and every row of metrics.jsonl to MLFLOW_TRACKING_URI, or else to ./mlflow.db."""

    extra, requirement, variables = "mlflow", "mlflow-skinny sqlalchemy alembic", _MLFLOW_DEFAULTS

    def __init__(
        self,
        experiment: Annotated[str | None, about("default: MLFLOW_EXPERIMENT_NAME, else trainkit")] = None,
        run_name: RunName = None,
        tags: Annotated[dict[str, str] | None, about("{name: value}")] = None,
    ) -> None:
        super().__init__(run_name)
        self.experiment, self.tags = experiment, tags or {}

    def open(self, key: str, name: str | None, config: dict[str, Any], last_sent: int) -> int:
        from mlflow import MlflowClient
        from mlflow.entities import Param, RunTag

        self._client = client = MlflowClient()
        experiment = self._experiment_id()
        found = client.search_runs([experiment], f"tags.{_KEY_TAG} = '{key}'", max_results=1)
        run = found[0] if found else client.create_run(experiment, tags={_KEY_TAG: key}, run_name=name)
        self._id, known = run.info.run_id, run.data.params
        client.update_run(self._id, "RUNNING")
        params = {_mlflow_name(option): str(value)[:6000] for option, value in config.items()}
        # A parameter can never change, so what a resume changed becomes a tag.
        changed = {f"resumed.{option}": text for option, text in params.items() if known.get(option, text) != text}
        client.log_batch(
            self._id,
            params=[Param(option, text) for option, text in params.items() if option not in known],
            tags=[RunTag(_mlflow_name(tag), text) for tag, text in (self.tags | changed).items()],
            synchronous=True,
        )
        return max((int(metric.step) for metric in client.get_metric_history(self._id, "epoch")), default=-1)

    def send(self, rows: list[Row]) -> None:
        from mlflow.entities import Metric

        began = time.time() - rows[-1].get("elapsed", 0)
        metrics = [
            Metric(_mlflow_name(name), value, round(1000 * (began + row.get("elapsed", 0))), row["step"])
            for row in rows
            # `epoch` goes last, as it marks a row that has arrived whole.
            for name, value in sorted(numbers_in(row).items(), key=lambda item: item[0] == "epoch")
        ]
        self._client.log_batch(self._id, metrics, synchronous=True)

    def close(self, status: str, scores: dict[str, float]) -> None:
        self.send([{"step": self._trainer.step, **scores}])
        self._client.set_terminated(self._id, _MLFLOW_STATUSES[status])

    def _experiment_id(self) -> str:
        from mlflow.exceptions import MlflowException

        name = self.experiment or os.environ.get("MLFLOW_EXPERIMENT_NAME") or "trainkit"
        if not (found := self._client.get_experiment_by_name(name)):
            try:
                return str(self._client.create_experiment(name))
            except MlflowException:  # a trial of the same sweep may have been quicker
                if not (found := self._client.get_experiment_by_name(name)):
                    raise
        return str(found.experiment_id)


def _mlflow_name(name: str) -> str:
    """One name that MLflow refuses would cost the whole batch."""
    parts = re.sub(r"[^\w./ -]", "_", name)[:240].split("/")
    return "/".join(re.sub(r"^\.*$|^\.\.", "_", part) for part in parts)


@register("writer", "wandb")
class WeightsAndBiases(Tracker):
    """Sends the config and every row of metrics.jsonl to Weights & Biases."""

    extra, requirement, variables = "wandb", "wandb", {"WANDB_ERROR_REPORTING": "false"}

    def __init__(
        self,
        project: Annotated[str | None, about("default: WANDB_PROJECT, else the client's choice")] = None,
        run_name: RunName = None,
        group: Annotated[str | None, about("such as the name of a sweep")] = None,
        tags: Annotated[list[str] | None, about("labels to filter runs by")] = None,
        offline: Annotated[bool, about("write into ./wandb, for `wandb sync`; default: as WANDB_MODE says")] = False,
    ) -> None:
        super().__init__(run_name)
        self.options: dict[str, Any] = {"project": project, "group": group, "tags": tags}
        self.offline = offline
        self._run: Any = None

    def open(self, key: str, name: str | None, config: dict[str, Any], last_sent: int) -> int:
        import wandb

        self._run = self._run or wandb.init(
            id=key,
            name=name,
            resume="allow",
            reinit="create_new",  # a run that the user's own code has open is left alone
            mode="offline" if self.offline else None,
            settings=wandb.Settings(**_WANDB_SETTINGS),
            **self.options,
        )
        self._run.config.update(config, allow_val_change=True)
        return last_sent if self._run.offline else int(self._run.step) - 1

    def send(self, rows: list[Row]) -> None:
        for row in rows:
            self._run.log(numbers_in(row), step=row["step"])

    def close(self, status: str, scores: dict[str, float]) -> None:
        run, self._run = self._run, None
        run.summary.update(scores | {"status": status})
        run.finish(exit_code=int(status == "failed"))
