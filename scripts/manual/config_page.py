"""Every config key: its type and default from the schema, and its meaning from its docstring."""

import json
from collections.abc import Iterator
from enum import Enum
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python
from writing import docstring, heading, parsed, prose, table

import deep2
import ucmayo
from endocore.config import section_in

_PLAIN = {bool: "true or false", int: "integer", float: "number", str: "text", Path: "path"}


def _kind(annotation: Any) -> str:
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _kind(inner[0])
    if origin is Literal:
        return ", ".join(f"`{value}`" for value in inner)
    if origin in (Union, UnionType):
        return " or ".join(_kind(each) for each in inner if each is not NoneType)
    if origin is tuple:
        count = "list" if inner[-1] is ... else f"list of {len(inner)}"
        return f"{count}: {_kind(inner[0])}"
    if origin is dict:
        return f"name: {_kind(inner[1])}"
    if issubclass(annotation, Enum):
        return ", ".join(f"`{member.value}`" for member in annotation)
    return "section" if issubclass(annotation, BaseModel) else _PLAIN[annotation]


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if isinstance(field.default, BaseModel):
        return ""
    if field.default in (None, (), {}):
        return "none"
    return "`{}`".format(json.dumps(to_jsonable_python(field.default)).replace('"', ""))


def _meaning(schema: type[BaseModel], key: str) -> str:
    owner = next(base for base in schema.__mro__ if key in vars(base).get("__annotations__", ()))
    if meaning := docstring(parsed(owner.__module__)[owner.__name__][key]):
        return prose(meaning)
    raise ValueError(f"{owner.__module__}.{owner.__name__}.{key} needs a docstring below it.")


def _sections(
    schema: type[BaseModel], place: list[str], anchors: dict[type[BaseModel], str]
) -> Iterator[str]:
    """The schema's table, then those of its sections. One that occurs again is only linked."""
    rows, below = [], []
    for key, field in schema.model_fields.items():
        kind = _kind(field.annotation)
        if section := section_in(field.annotation):
            if section not in anchors:
                anchors[section] = "-".join([*place, key])
                is_list = get_origin(field.annotation) is tuple
                below.append((section, key, "Each item of " * is_list))
            kind = f"[{kind}](#{anchors[section]})"
        rows.append((f"`{key}`", kind, _default(field), _meaning(schema, key)))
    yield table(["Key", "Type", "Default", "Meaning"], rows)
    for section, key, prefix in below:
        yield heading(3, f"{prefix}`{'.'.join([*place[1:], key])}`", anchors[section])
        yield docstring(parsed(section.__module__)[section.__name__])
        yield from _sections(section, [*place, key], anchors)


def config_page() -> str:
    parts = ["# Config keys", "[Writing a config](../config.md) says how to set them."]
    anchors: dict[type[BaseModel], str] = {}
    for tool in (deep2, ucmayo):
        parts.append(heading(2, f"{tool.__name__} train", tool.__name__))
        parts += _sections(tool.TrainConfig, [tool.__name__], anchors)
    return "\n\n".join(parts)
