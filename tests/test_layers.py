"""Imports run one way: cli, then the tools' other modules, then `endocore`."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src"
MAY_IMPORT = {
    "endocore": {"endocore"},
    "deep2": {"deep2", "endocore"},
    "ucmayo": {"ucmayo", "endocore"},
}


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import, which this test cannot follow"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_import_directions(package):
    wrong = []
    for path in (SOURCE / package).rglob("*.py"):
        is_cli = path.parent.name == "cli" or path.name == "__main__.py"
        for name in imported_by(path):
            if name[0] in MAY_IMPORT:
                upward = name[1:2] == ["cli"] and not is_cli
                if upward or name[0] not in MAY_IMPORT[package]:
                    wrong.append(f"{path.relative_to(SOURCE)} imports {'.'.join(name)}")
    assert wrong == []


@pytest.mark.parametrize("tool", ["deep2", "ucmayo"])
def test_help_does_not_import_torch(tool):
    code = f"from {tool}.cli.main import main; main()"
    command = [sys.executable, "-X", "importtime", "-c", code, "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "train" in result.stdout
    assert " torch\n" not in result.stderr
