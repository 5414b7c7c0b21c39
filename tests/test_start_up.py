"""What loads at start-up. import-linter, in `make lint`, checks the layers themselves."""

import inspect
import subprocess
import sys
from importlib import import_module
from importlib.metadata import version

import pytest
from typer.testing import CliRunner

EVERY_HELP = """
import sys
from typer.main import get_command
from {tool}.cli.main import app

def show(command, words):
    root([*words, "--help"], standalone_mode=False)
    for name, member in getattr(command, "commands", dict()).items():
        show(member, [*words, name])

root = get_command(app)
show(root, [])
print(*sys.modules, file=sys.stderr)
"""
SLOW_TO_IMPORT = {"av", "cv2", "importlib.metadata", "numpy", "pydantic", "rich", "torch", "yaml"}


@pytest.mark.parametrize("tool", ["deep2", "ucmayo"])
def test_no_help_imports_anything_slow(tool):
    command = [sys.executable, "-c", EVERY_HELP.format(tool=tool)]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--resume" in result.stdout
    assert not SLOW_TO_IMPORT & set(result.stderr.split())


@pytest.mark.parametrize("tool", ["deep2", "ucmayo"])
def test_every_public_name_is_listed_and_has_its_signature(tool):
    package = import_module(tool)
    assert {"InputError", "train", "evaluate"} <= set(dir(package))
    assert all(callable(getattr(package, name)) for name in dir(package))
    assert "config" in inspect.signature(package.train).parameters


@pytest.mark.parametrize("tool", ["deep2", "ucmayo"])
def test_version(tool):
    result = CliRunner().invoke(import_module(f"{tool}.cli.main").app, ["--version"])
    assert result.output.strip() == version("deep2-ucmayo")
