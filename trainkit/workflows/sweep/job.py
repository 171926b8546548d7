"""One run of a sweep, as its own process sees it."""

import os
import traceback
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trainkit.config.load import load_config
from trainkit.errors import Interrupted
from trainkit.workflows.comparison.sweep_record import Status
from trainkit.workflows.sweep.children import in_one_line
from trainkit.workflows.train import train


@dataclass
class Job:
    config: Path
    overrides: list[str]
    extensions: list[Any]
    slot: int  # no two jobs that run at one time have the same
    num_slots: int

    def __call__(self) -> tuple[Status, str | None]:
        """How it ended, and the error if there was one."""
        try:
            if self.num_slots > 1:
                self._take_share()
            train(self.config, self.overrides, resume=True, extensions=self.extensions)
        except Interrupted:
            return "interrupted", None
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            return "failed", in_one_line(error)
        return "finished", None

    def _take_share(self) -> None:
        """Through the environment, so that the run's config does not depend on --jobs."""
        import torch

        from trainkit.engine.devices.hardware import available_threads

        threads = max(available_threads() // self.num_slots, 1)
        torch.set_num_threads(threads)
        os.environ["OMP_NUM_THREADS"] = str(threads)
        root = load_config(self.config, self.overrides)
        device, processes = root.get("trainer.device"), root.get("trainer.processes")
        count = torch.cuda.device_count()  # this does not start CUDA, which reads the variable only then
        if count and not (device and ":" in str(device.value)):
            visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")[:count]
            least = processes.value if processes and isinstance(processes.value, int) else 1
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(share(visible, self.slot, self.num_slots, least))


def share(gpus: list[str], slot: int, num_slots: int, least: int) -> list[str]:
    """Equal shares of at least `least`. They overlap only where there are too few to go round."""
    size = min(max(len(gpus) // num_slots, least), len(gpus))
    return [gpus[(slot * size + index) % len(gpus)] for index in range(size)]
