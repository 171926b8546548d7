import pytest

from tests.workflows.serve.serving import train


@pytest.fixture(scope="session")
def run_of(tmp_path_factory):
    """A task's run, which the tests share."""
    options = {
        "chat": ["trainer.epochs=6", "optimizer.lr=2e-2"],
        "sequence_labeling": ["trainer.epochs=4", "optimizer.lr=2e-2", "data.features=[]"],
    }
    runs = {}

    def run(task):
        if task not in runs:
            runs[task] = train(task, tmp_path_factory.mktemp(task), *options.get(task, ()))
        return runs[task]

    return run
