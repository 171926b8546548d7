"""Records the release's imports, signatures, flags, config keys and JSON keys."""

import contextlib
import inspect
import json
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import trainkit
from tests.release import interface

_FOR_AUTHORS = {
    "trainkit.data.task": "RunModel Task logits_of",
    "trainkit.data.encoder": "Texts Encoder KnownTokens EncodesTexts EncodesWords EncodesLanguage"
    " EncodesImages limit_of",
}
_DOCUMENTED_METHODS = {
    "Trainer": "run extend get_extension stop restore_best train_minibatch test_minibatch summarize_training_progress"
    " summarize_test_progress save_checkpoint restore_from_checkpoint close",
    "Evaluator": "run test_minibatch summarize_test_progress",
}


def record(release, target):
    def cli(*arguments):
        code = f"import sys; sys.path.insert(0, {str(release)!r}); from trainkit.cli import main; main()"
        done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
        return SimpleNamespace(status=done.returncode, out=done.stdout, err=done.stderr)

    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        found = {name: sorted(getattr(interface, name)(cli)) for name in ("flags", "config_keys", "json_keys")}
    target.write_text(json.dumps(_python() | found, indent=1) + "\n")


def _python():
    names = [f"trainkit:{name}" for name in trainkit.__all__]
    functions = names + [f"trainkit:{it}.{one}" for it, all_ in _DOCUMENTED_METHODS.items() for one in all_.split()]
    functions.remove("trainkit:RunError")  # it has the signature of any exception
    for address in (f"{module}:{name}" for module, listed in _FOR_AUTHORS.items() for name in listed.split()):
        found = interface.resolve(address)
        members = [name for name in dir(found) if name[0] != "_"] if inspect.isclass(found) else []
        addresses = [address, *(f"{address}.{member}" for member in members)]
        names += addresses
        functions += [it for it in addresses if inspect.isfunction(interface.resolve(it))]
    return {"names": names, "signatures": {it: interface.parameters(interface.resolve(it)) for it in functions}}
