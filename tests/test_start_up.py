"""What loads at start-up. import-linter, in `make lint`, checks the layers themselves."""

import inspect
import subprocess
import sys
from importlib import import_module
from importlib.metadata import version

import pytest
from typer.testing import CliRunner


@pytest.mark.parametrize("tool", ["deep2", "ucmayo"])
def test_help_does_not_import_torch(tool):
    code = f"from {tool}.cli.main import main; main()"
    command = [sys.executable, "-X", "importtime", "-c", code, "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "train" in result.stdout
    assert " torch\n" not in result.stderr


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
