"""The programs, commands and names in the releases' manuals work today."""

import ast
import inspect
import re
import shlex
import shutil
from pathlib import Path
from pkgutil import resolve_name

import pandas as pd
import pytest
from PIL import Image
from typer.main import get_command
from typer.testing import CliRunner

from deep2.cli.main import app as deep2_app
from deep2.phantom import make_phantom
from deep2.training.config import TrainConfig
from endocore.config import load_config
from ucmayo import TrainConfig as MayoConfig
from ucmayo.cli.main import app as ucmayo_app

APPS = {"deep2": deep2_app, "ucmayo": ucmayo_app}
DOCS = Path(__file__).parents[2] / "docs"
# The programs that are too slow to run twice. The tests of today's manual run these pages.
RUN_FROM_TODAYS_MANUAL = [
    ("detecting.md", "sh"),
    ("evaluation.md", "sh|python"),
    ("extending.md", "python"),
    ("labelling.md", "sh"),
    ("training.md", "sh"),
    ("tutorial-deep2.md", "sh|python"),
    ("tutorial-ucmayo.md", "sh|yaml"),
]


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
    shutil.copytree(stored / "v", "videos", ignore=shutil.ignore_patterns("x.*"))
    monkeypatch.setenv("UCMAYO_MODEL", str(stored / "scorer"))
    for name in ("still.jpg", "still.png"):
        Image.new("RGB", (80, 64), "salmon").save(name)
    return tmp_path


def run(lines):
    for tool, *words in lines:
        result = CliRunner().invoke(APPS[tool], words, catch_exceptions=False)
        assert result.exit_code == 0, result.output


def documented_names(release):
    """The dotted names that the manual imports or mentions, and those of its reference."""
    manual = "".join(page.read_text("utf-8") for page in release.glob("docs/*.md"))
    names = set(re.findall(r"`((?:deep2|ucmayo|endocore)(?:\.\w+)+)", manual))
    for module, imported in re.findall(r"^from ([\w.]+) import (.*)", manual, re.MULTILINE):
        names |= {f"{module}.{name}" for name in imported.split(", ")}
    for page in release.glob("scripts/manual/python_page.py"):
        names |= set(re.findall(r'^    "([\w.]+)",$', page.read_text("utf-8"), re.MULTILINE))
    for stub in release.glob("src/*/__init__.pyi"):
        names |= {f"{stub.parent.name}.{n}" for n in re.findall(r" as (\w+)", stub.read_text())}
    return names


def released_functions(release):
    """The public functions' definitions, by their names."""
    for tool in APPS:
        stub = (release / "src" / tool / "__init__.pyi").read_text()
        for module, name in re.findall(r"^from \.(\S+) import ([a-z]\w+)", stub, re.MULTILINE):
            place = release.joinpath("src", tool, *module.split("."))
            sources = [*place.rglob("*.py")] or [place.with_suffix(".py")]
            texts = (source.read_text("utf-8") for source in sources)
            tree = ast.parse(next(text for text in texts if f"\ndef {name}(" in text))
            yield f"{tool}.{name}", next(n for n in tree.body if getattr(n, "name", "") == name)


def test_every_documented_name_is_still_imported_from_its_place(release):
    names = documented_names(release)
    assert len(names) > 15
    for name in names:
        assert resolve_name(name)


@pytest.mark.parametrize("commit", ["f3a0ada"])
def test_every_public_function_still_takes_its_arguments(release):
    functions = dict(released_functions(release))
    assert len(functions) > 40
    for name, definition in functions.items():
        signature, then = inspect.signature(resolve_name(name)), definition.args
        in_order = [argument.arg for argument in then.args]
        assert list(signature.parameters)[: len(in_order)] == in_order, name
        signature.bind(*in_order, **{argument.arg: None for argument in then.kwonlyargs})


@pytest.mark.parametrize("commit", ["f3a0ada"])
@pytest.mark.parametrize(("page", "language"), RUN_FROM_TODAYS_MANUAL)
def test_todays_manual_still_holds_the_program(release, page, language):
    then = blocks(release / "docs" / page, language)
    assert then
    assert set(then) <= set(blocks(DOCS / page, language)), "run the release's block here instead"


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


@pytest.mark.parametrize(
    ("commit", "page"),
    [
        ("901cee8", "annotators.md"),
        ("901cee8", "datasets.md"),
        ("901cee8", "evaluation.md"),
        ("f3a0ada", "datasets.md"),
    ],
)
def test_commands_run(release, workplace, page):
    # The phantom has its splits already, and `data split` would rightly refuse.
    videos = pd.read_csv("my-study/videos.csv")
    videos.drop(columns="split").to_csv("my-study/videos.csv", index=False)
    run(commands(release / "docs" / page))


@pytest.mark.parametrize("commit", ["f3a0ada"])
def test_the_trial_table_is_analysed(release, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = release / "docs/colitis.md"
    Path("visits.csv").write_text(next(table for table in blocks(page, "csv") if "arm" in table))
    run(words for words in commands(page) if "visits.csv" in words)
    assert Path("report/report.html").exists()


@pytest.mark.parametrize(
    ("commit", "page", "makes"),
    [
        ("901cee8", "evaluation.md", "result"),
        ("901cee8", "phantom.md", "picture"),
        ("901cee8", "python.md", "frame"),
        ("901cee8", "video.md", "frame"),
        ("f3a0ada", "colitis.md", "scores"),
        ("f3a0ada", "datasets.md", "folder"),
        ("f3a0ada", "detecting.md", "shown"),
        ("f3a0ada", "python.md", "raised"),
        ("f3a0ada", "video.md", "square"),
    ],
)
def test_python_examples_run(release, workplace, monkeypatch, page, makes):
    def short_phantom(folder, splits, **options):
        small = {"seconds": 6, "fps": 2, "size": (80, 64), "workers": 1}
        return make_phantom(folder, dict.fromkeys(splits, 1), **options | small)

    monkeypatch.setattr("deep2.phantom.make_phantom", short_phantom)
    examples, names = blocks(release / "docs" / page, "python"), {}
    for code in examples:
        exec(code, names)
    assert makes in names
