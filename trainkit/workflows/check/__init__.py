"""`trainkit check`: a dry run that looks at the data and tries the model."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from trainkit.data.survey.findings import Findings
from trainkit.errors import InputError
from trainkit.notes import copied_to
from trainkit.workflows.configs import Config, opened


def check(config: Config, overrides: Sequence[str] = (), *, debug: bool = False) -> dict[str, Any]:
    """Returns what `check --json` prints. What would stop training is a finding, unless `debug` lets it raise."""
    report, root = Findings(debug), None
    with copied_to(report.add_note), ExitStack() as exits:
        with report.stopping("cannot_start"):
            if not isinstance(config, Mapping) and (Path(config).is_dir() or Path(config).suffix in (".pt", ".pth")):
                raise InputError(f"{Path(config)} is no config; name a YAML file, such as a run's config.yaml")
            root = exits.enter_context(opened(config, [overrides] if isinstance(overrides, str) else overrides))
        if root is not None:
            # Only now, so that a slip in the YAML is reported without waiting for torch.
            from trainkit.engine.devices.settings import torch_settings
            from trainkit.workflows.check.dry_run import dry_run

            with torch_settings():
                dry_run(root, report)
    return report.result()
