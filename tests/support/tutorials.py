"""A tutorial's code blocks, followed in order in the current folder."""

import re
import shlex
from importlib import import_module
from pathlib import Path

from typer.testing import CliRunner

DOCS = Path(__file__).parents[2] / "docs"


def _run(line):
    tool, *arguments = shlex.split(line)
    app = import_module(f"{tool}.cli.main").app
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def follow(page):
    """Return each output that the page shows, with what the commands before it really printed.

    A YAML block is saved under the name in its first line.
    """
    outputs, printed = [], ""
    for kind, code in re.findall(r"```(\w+)\n(.*?)```", (DOCS / page).read_text("utf-8"), re.S):
        if kind == "sh":
            printed = "".join(map(_run, code.splitlines()))
        elif kind == "python":
            exec(code, {})
        elif kind == "yaml":
            Path(code.split()[1]).write_text(code)
        else:
            outputs.append((code, printed))
    return outputs
