import signal

import pytest


@pytest.fixture(autouse=True)
def _time_limit():
    """Processes that wait for each other would hang the whole suite. The error makes their parent end them."""

    def give_up(number, frame):
        pytest.fail("timed out")

    before = signal.signal(signal.SIGALRM, give_up)
    signal.alarm(400)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, before)
