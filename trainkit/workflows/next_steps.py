"""What can be done next with a run that has just ended."""

from pathlib import Path

from trainkit.assembly.trust import named_code
from trainkit.config.load import read_saved_config, stored_config
from trainkit.engine.storage.run_folder import RunFolder
from trainkit.files.layout import AVERAGED, CONFIG, LAST


def eval_arguments(out: Path) -> list[str]:
    """For the weights that the run delivers, on a split that it has."""
    config = read_saved_config(out / CONFIG)
    checkpoint = next(path for path in (RunFolder(out).best_path(), out / AVERAGED, out / LAST) if path.exists())
    test = config["data"].get("test")
    tests = list(test) if isinstance(test, dict) and "type" not in test else ["test"] * (test is not None)
    split = [] if config["data"].get("dev", True) else ["--split", str([*tests, "train"][0])]
    return [str(checkpoint), *split, *["--trust-code"] * any(named_code(stored_config(config, out)))]
