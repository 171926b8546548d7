import subprocess
import sys

import pytest

# The import pins the group, as a first optimizer does. gloo's threads then run only while the main one waits.
LAST_WORD = """
import os, pathlib, sys
from trainkit.engine.devices.group import join
group = join(init_method=sys.argv[1], rank=int(sys.argv[2]), world_size=2)
import torch.distributed.nn
cores = sorted(os.sched_getaffinity(0))
for thread in pathlib.Path("/proc/self/task").iterdir():
    os.sched_setaffinity(int(thread.name), {cores[group.rank % len(cores)]})
    if "runloop" in (thread / "comm").read_text():
        os.sched_setscheduler(int(thread.name), os.SCHED_IDLE, os.sched_param(0))
sys.setswitchinterval(1)
group.wait()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it sets the priority of threads")
def test_processes_that_end_right_after_a_message_do_not_abort(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    command = [sys.executable, "-c", LAST_WORD, (tmp_path / "store").as_uri()]
    processes = [subprocess.Popen([*command, str(rank)]) for rank in range(2)]
    try:
        assert [process.wait() for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
