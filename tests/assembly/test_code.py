import subprocess
import sys
from pathlib import Path

import pytest

import trainkit
from trainkit import registry

NET = "import torch\nclass Net(torch.nn.Linear):\n    def __init__(self):\n        super().__init__(4, 3)\n"
REGISTERED = NET + "import trainkit\ntrainkit.register('model', 'my_net')(Net)\n"


def test_a_file_imports_its_neighbours_and_is_loaded_once(cli, config):
    Path("src").mkdir()
    Path("src/layers.py").write_text(REGISTERED + "print('loading layers')")
    Path("src/my.py").write_text("from layers import Net\nprint('loading my')")
    result = cli("train", config(imports=["./src/my.py", "./src/layers.py"], model="./src/my.py:Net"))
    assert result.status == 0
    assert result.out.count("loading layers") == result.out.count("loading my") == 1
    assert cli("train", "run.yaml", "model=my_net", "--overwrite").status == 0


def test_a_local_package_is_found_again_from_another_folder(cli, config, monkeypatch, tmp_path):
    Path("lab").mkdir()
    Path("lab/__init__.py").touch()
    Path("lab/layers.py").write_text(NET)
    Path("lab/models.py").write_text("from .layers import Net")
    cli("train", config(model="lab.models:Net"))
    monkeypatch.chdir("run")
    assert str(tmp_path / "lab/models.py") in cli("eval", "best.pt").err
    assert cli("eval", "best.pt", "--trust-code").status == 0


def test_a_file_named_like_a_standard_module_shadows_nothing_that_is_loaded(cli, config):
    Path("random.py").write_text(NET)
    assert cli("train", config(model="./random.py:Net")).status == 0
    assert hasattr(sys.modules["random"], "shuffle")


def test_an_exception_shows_the_users_frames_and_the_step(cli, config):
    Path("my.py").write_text("def fail(trainer):\n    return 1 / (trainer.step - 4)\n")
    result = cli("train", config(extensions=["./my.py:fail"]))
    assert result.status == 1
    assert 'my.py", line 2, in fail' in result.err and "ZeroDivisionError" in result.err and "at step 4" in result.err
    assert "extension_list.py" not in result.err
    assert "extension_list.py" in cli("train", "run.yaml", "--overwrite", "--debug").err


def test_a_taken_name_is_refused():
    with pytest.raises(trainkit.InputError, match="is taken"):
        trainkit.register("model", "mlp")(lambda: None)


def test_a_plugin_that_pip_installed_is_listed_and_trains(cli, config, monkeypatch):
    Path("plugin").mkdir()
    Path("plugin/my_plugin.py").write_text(REGISTERED)
    Path("plugin/pyproject.toml").write_text(
        '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
        '[project]\nname = "my-plugin"\nversion = "1"\n'
        '[project.entry-points."trainkit.plugins"]\nmine = "my_plugin"\n'
    )
    pip = [sys.executable, "-m", "pip", "install", "--no-index", "--no-build-isolation", "--target", "site", "./plugin"]
    subprocess.run(pip, capture_output=True, check=True)
    monkeypatch.syspath_prepend(Path("site").absolute())
    registry._load_plugins.cache_clear()
    assert "my_net" in cli("list", "model").out
    assert "dev  loss" in cli("train", config(model="my_net")).out
