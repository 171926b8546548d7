import subprocess
import sys

# The import pins the group, as a first optimizer does. The long interval keeps the GIL from gloo's threads.
LAST_WORD = """
import sys
from trainkit.engine.group import join
group = join(init_method=sys.argv[1], rank=int(sys.argv[2]), world_size=4)
import torch.distributed.nn
sys.setswitchinterval(1)
group.wait()
"""


def test_processes_that_end_right_after_an_exchange_do_not_abort(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    command = [sys.executable, "-c", LAST_WORD, (tmp_path / "store").as_uri()]
    processes = [subprocess.Popen([*command, str(rank)]) for rank in range(4)]
    try:
        assert [process.wait() for process in processes] == [0] * 4
    finally:
        for process in processes:
            process.kill()
