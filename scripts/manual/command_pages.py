"""A tool's commands and options, from the same text as `--help`."""

import re
from collections.abc import Iterator
from importlib import import_module
from inspect import cleandoc
from typing import Any

from typer.main import get_command
from writing import prose, table

_KINDS = {"path": "PATH", "str": "TEXT", "int": "INTEGER", "float": "NUMBER"}


def _commands(group: Any, name: str) -> Iterator[tuple[str, Any]]:
    context = group.context_class(group)
    for word in group.list_commands(context):
        command = group.get_command(context, word)
        if hasattr(command, "list_commands"):
            yield from _commands(command, f"{name} {word}")
        elif not command.hidden:
            yield f"{name} {word}", command


def _written(parameter: Any, command: Any) -> str:
    if parameter.param_type_name == "argument":
        return (parameter.metavar or parameter.name.upper()) + "..." * (parameter.nargs != 1)
    written = parameter.get_help_record(command.context_class(command))[0]
    return re.sub(r"<(?:list\[)?(\w+)[^>]*>", lambda kind: _KINDS[kind[1].lower()], written)


def _meaning(parameter: Any) -> str:
    meaning, default = prose(" ".join((parameter.help or "").split())), parameter.default
    if parameter.required:
        return f"{meaning} Required."
    if default is None or default is False:
        return meaning
    values = default if isinstance(default, list | tuple) else [default]
    return f"{meaning} Default: {', '.join(f'`{value}`' for value in values)}."


def _section(name: str, command: Any) -> str:
    shown = [parameter for parameter in command.params if not parameter.hidden]
    shown.sort(key=lambda parameter: (parameter.param_type_name, not parameter.required))
    usage = [
        _written(parameter, command) if parameter.required else f"[{_written(parameter, command)}]"
        for parameter in shown
        if parameter.required or parameter.param_type_name == "argument"
    ]
    usage += ["[OPTIONS]"] * (len(usage) < len(shown))
    # A paragraph each, so that the search quotes an option with its own meaning and no other.
    items = [f"`{_written(parameter, command)}`: {_meaning(parameter)}" for parameter in shown]
    return "\n\n".join(
        [
            f"## {name}",
            prose(cleandoc(command.help)),
            f"```text\n{' '.join([name, *usage])}\n```",
            *items,
        ]
    )


def command_page(tool: str) -> str:
    group = get_command(import_module(f"{tool}.cli.main").app)
    commands = dict(_commands(group, tool))
    overview = [
        (f"[`{name}`](#{name.replace(' ', '-')})", prose(command.help.split("\n\n")[0]))
        for name, command in commands.items()
    ]
    return "\n\n".join(
        [
            f"# {tool} commands",
            f"{group.help} `{tool} COMMAND --help` prints the same text as this page, and "
            f"`{tool} --version` the version.",
            table(["Command", "What it does"], overview),
            *(_section(name, command) for name, command in commands.items()),
        ]
    )
