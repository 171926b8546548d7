"""`trainkit check`: a dry run that looks at the data and tries the model."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trainkit.config.load import load_config
from trainkit.data.survey.findings import Findings
from trainkit.errors import InputError
from trainkit.notes import copied_to


def check(config: str | os.PathLike[str], overrides: Sequence[str] = (), *, debug: bool = False) -> dict[str, Any]:
    """Returns what `check --json` prints. What would stop training is a finding, unless `debug` lets it raise."""
    report, path, root = Findings(debug), Path(config), None
    with copied_to(report.add_note):
        with report.stopping("cannot_start"):
            if path.is_dir() or path.suffix in (".pt", ".pth"):
                raise InputError(f"{path} is no config; name a YAML file, such as a run's config.yaml")
            root = load_config(path, [overrides] if isinstance(overrides, str) else overrides)
        if root is not None:
            # Only now, so that a slip in the YAML is reported without waiting for torch.
            from trainkit.engine.devices.settings import torch_settings
            from trainkit.workflows.check.dry_run import dry_run

            with torch_settings():
                dry_run(root, report)
    return report.result()
