"""What a result depends on besides the experiment: versions, hardware and the user's code."""

import platform
import subprocess
from typing import Any

import numpy as np
import torch

from trainkit.version import __version__


def describe_environment(device: torch.device, processes: int) -> dict[str, Any]:
    versions = {
        "trainkit": __version__,
        "torch": str(torch.__version__),
        "numpy": np.__version__,
        "python": platform.python_version(),
    }
    hardware = {
        "platform": platform.platform(),
        "cpu": f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}",
        "processes": processes,
        "threads": torch.get_num_threads(),
        "device": str(device),
        "gpu": torch.cuda.get_device_name(device) if device.type == "cuda" else None,
    }
    return {"versions": versions, "hardware": hardware, "git_commit": _git_commit()}


def _git_commit() -> str | None:
    """Of the working directory."""
    try:
        return subprocess.check_output(["git", "rev-parse", "HEAD"], stderr=subprocess.DEVNULL, text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        return None
