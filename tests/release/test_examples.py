"""The examples in the release's manual run today."""

import re
import shlex
import shutil

import pandas as pd
import pytest
from typer.main import get_command
from typer.testing import CliRunner

from deep2.cli.main import app as deep2_app
from deep2.phantom import make_phantom
from deep2.training.config import TrainConfig
from endocore.config import load_config
from ucmayo import TrainConfig as MayoConfig
from ucmayo.cli.main import app as ucmayo_app

APPS = {"deep2": deep2_app, "ucmayo": ucmayo_app}


def blocks(page, language=r"\w*"):
    fenced = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
    return [code for kind, code in fenced if re.fullmatch(language, kind)]


def commands(page):
    lines = "".join(blocks(page)).replace("&& ", "\n").splitlines()
    return [shlex.split(line, comments=True) for line in lines if re.match("(deep2|ucmayo) ", line)]


@pytest.fixture
def workplace(stored, tmp_path, monkeypatch):
    """The files that the examples name."""
    monkeypatch.chdir(tmp_path)
    for name in ("my-study", "data/study", "reader-a", "reader-b"):
        shutil.copytree(stored / "study", name)
    shutil.copytree(stored / "retinanet", "runs/mine/model")
    for name in ("boxes.csv", "ours.csv", "theirs.csv"):
        pd.read_csv("my-study/boxes.csv").assign(score=0.9).to_csv(name, index=False)
    for name in ("video.mp4", "procedure.mp4"):
        shutil.copy(next(stored.rglob("test-*.mp4")), name)
    return tmp_path


def test_every_command_and_option_still_exists(release):
    found = [words for page in release.glob("**/*.md") for words in commands(page)]
    assert len(found) > 50
    for tool, *words in found:
        command = get_command(APPS[tool])
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        offered = {name for parameter in command.params for name in parameter.opts}
        assert set(re.findall(r"--[\w-]+", " ".join(words))) <= offered, words


def test_every_shipped_config_still_loads(release):
    for tool, schema in (("deep2", TrainConfig), ("ucmayo", MayoConfig)):
        configs = [load_config(schema, path) for path in (release / "configs" / tool).iterdir()]
        assert len(configs) >= 3


@pytest.mark.parametrize("page", ["annotators.md", "datasets.md", "evaluation.md"])
def test_commands_run(release, workplace, page):
    # The phantom has its splits already, and `data split` would rightly refuse.
    videos = pd.read_csv("my-study/videos.csv")
    videos.drop(columns="split").to_csv("my-study/videos.csv", index=False)
    for tool, *words in commands(release / "docs" / page):
        result = CliRunner().invoke(APPS[tool], words, catch_exceptions=False)
        assert result.exit_code == 0, result.output


@pytest.mark.parametrize("page", ["evaluation.md", "phantom.md", "python.md", "video.md"])
def test_python_examples_run(release, workplace, monkeypatch, page):
    def short_phantom(folder, splits, **options):
        small = {"seconds": 6, "fps": 2, "size": (80, 64), "workers": 1}
        return make_phantom(folder, dict.fromkeys(splits, 1), **options | small)

    monkeypatch.setattr("deep2.phantom.make_phantom", short_phantom)
    examples, names = blocks(release / "docs" / page, "python"), {}
    for code in examples:
        exec(code, names)
    assert {"result", "picture", "frame"} & names.keys()
