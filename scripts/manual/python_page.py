"""The public names, and the types that they take and return."""

import re
from collections.abc import Iterator
from contextlib import suppress

import griffe
from writing import SOURCE, docstring, heading, prose

TOOLS = ("deep2", "ucmayo")
# What the manual imports from below the tools' top level.
BUILDING_BLOCKS = (
    "deep2.temporal.KofN",
    "deep2.tracks.link_boxes",
    "deep2.models.boxes.anchors_by_level",
    "deep2.models.boxes.decode",
    "deep2.phantom.procedure.PhantomSettings",
    "endocore.video.open_video",
    "endocore.video.open_stream",
    "endocore.video.write_video",
    "endocore.video.Frame",
    "endocore.crop.find_crop",
    "endocore.preprocess.Letterbox",
    "endocore.image.view.view_of",
    "endocore.image.view.covered",
    "endocore.phantom.Scene",
    "endocore.phantom.make_wall",
    "endocore.image.effects.add_bubbles",
    "endocore.image.effects.add_stool",
    "endocore.image.effects.motion_blur",
    "endocore.image.effects.defocus",
)
# Machinery that results hold, and that users never touch.
INTERNAL = re.compile(
    r"\b(Replay|ScoredMask|Events|Matching|Resampled|Runner|ScoreFrame|FrameClassifier|VideoGrader"
    r"|StoredScorer|FunctionGrader|Cover|Orientation|Tally)\b"
)
# A docstring's `name: text` line, which describes an argument or a field.
DESCRIBED = re.compile(r"(?:^|\n+)([a-z_]\w*(?:, \w+)*): ")
LINE_LENGTH = 88


def _public_names(tool: str) -> dict[str, str]:
    stub = (SOURCE / tool / "__init__.pyi").read_text("utf-8")
    imports = re.findall(r"^from (\S+) import (\w+)", stub, re.MULTILINE)
    names = {f"{tool}.{name}": f"{tool}{module}.{name}" for module, name in imports}
    return dict(sorted(names.items(), key=lambda item: (not item[0].islower(), item[0])))


def _members(found: griffe.Object) -> dict[str, griffe.Object]:
    return {
        name: member
        for name, member in found.all_members.items()
        if (name == "__call__" or not name.startswith(("_", "model_config")))
        and not INTERNAL.search(str(member.annotation))
    }


def _annotations(found: griffe.Object) -> Iterator[object]:
    if found.is_class:
        yield from (member.annotation for member in _members(found).values())
    elif found.is_function:
        yield from [found.returns, *(parameter.annotation for parameter in found.parameters)]


def _types_of(found: griffe.Object) -> Iterator[griffe.Object]:
    """Our classes and aliases in a function's signature, or in what a class's members give."""
    modules = found.modules_collection
    for annotation in _annotations(found):
        for part in annotation.iterate(flat=True) if isinstance(annotation, griffe.Expr) else ():
            with suppress(KeyError):  # Another library's type.
                if isinstance(part, griffe.ExprName) and not modules[part.canonical_path].is_module:
                    named = modules[modules[part.canonical_path].canonical_path]
                    if named.parent.is_module:  # and not a field with the name of a module
                        yield named


def _text(found: griffe.Object) -> str:
    text = prose(docstring(found))
    # One such line alone is more likely a sentence that was wrapped before a colon.
    if len(DESCRIBED.findall(text)) > 1:
        return DESCRIBED.sub(r"\n\n- **\1**: ", text).strip()
    return text


def _parameters(function: griffe.Object) -> Iterator[str]:
    kinds, after_star = griffe.ParameterKind, False
    for one in function.parameters:
        stars = {kinds.var_positional: "*", kinds.var_keyword: "**"}.get(one.kind, "")
        if one.kind is kinds.keyword_only and not after_star:
            yield "*"
        after_star |= one.kind in (kinds.var_positional, kinds.keyword_only)
        if one.name not in ("self", "cls"):
            default = "" if stars or one.default is None else f" = {one.default}"
            yield f"{stars}{one.name}{f': {one.annotation}' * bool(one.annotation)}{default}"


def _signature(name: str, found: griffe.Object, wrap: bool = False, values: bool = True) -> str:
    if not found.is_function:
        value = f" = {found.value}" * (values and found.value is not None)
        return f"{name}{f': {found.annotation}' * bool(found.annotation)}{value}"
    parameters, returns = list(_parameters(found)), f" -> {found.returns}" * (name != "__init__")
    line = f"{name}({', '.join(parameters)}){returns}"
    if wrap and len(line) > LINE_LENGTH:
        return "\n".join([f"{name}(", *(f"    {one}," for one in parameters), f"){returns}"])
    return line


def _member_list(found: griffe.Object, made_by_users: bool) -> str:
    members = _members(found)
    if made_by_users and "dataclass" not in found.labels and "__init__" in found.members:
        members = {"__init__": found["__init__"], **members}
    values = any("Settings" in str(base) for base in found.bases)
    items = []
    for name, member in members.items():
        meaning = " ".join(prose(docstring(member)).split())
        items.append(
            f"- `{_signature(name, member, values=values)}`" + f": {meaning}" * bool(meaning)
        )
    return "\n".join(items)


def _entry(title: str, found: griffe.Object, made_by_users: bool) -> str:
    parts = [heading(3, title, found.path)]
    if found.name == "TrainConfig":
        keys = f"config.md#{found.package.name}"
        return f"{parts[0]}\n\nA config as an object, with [the same keys]({keys}) as the file."
    if found.is_class:
        members = _member_list(found, made_by_users)
        parts += [_text(found), "Members:" * bool(members), members]
    else:
        parts += [f"```python\n{_signature(found.name, found, wrap=True)}\n```", _text(found)]
    links = sorted({f"[{one.name}](#{one.path})" for one in _types_of(found) if one is not found})
    parts.append(f"Types: {', '.join(links)}." * bool(links))
    return "\n\n".join(filter(None, parts))


def python_page() -> str:
    loader = griffe.GriffeLoader(search_paths=[SOURCE], allow_inspection=False)
    for package in ("endocore", *TOOLS):
        loader.load(package)
    modules = loader.modules_collection
    groups = {tool: _public_names(tool) for tool in TOOLS}
    groups["Errors"] = {"InputError": "endocore.errors.InputError"}
    groups["Building blocks"] = {path: path for path in BUILDING_BLOCKS}
    listed = {modules[path].canonical_path for names in groups.values() for path in names.values()}
    parts = ["# Python API", "[Using Python](../python.md) is the introduction to these names."]
    parts.append("<!-- fmt:off -->")  # Or ruff would reformat the signatures.
    for title, names in groups.items():
        named = {name: modules[modules[path].canonical_path] for name, path in names.items()}
        parts += [f"## {title}", *(_entry(name, found, True) for name, found in named.items())]
        types = []
        waiting = [found for found in named.values() if found.name != "TrainConfig"]
        while waiting:
            for found in _types_of(waiting.pop()):
                if found.path not in listed:
                    listed.add(found.path)
                    types.append(found)
                    waiting.append(found)
        if types:
            anchor = f"{title.split()[0].lower()}-results"
            parts.append(heading(2, f"{title}: results and types", anchor))
            parts += [_entry(t.name, t, False) for t in sorted(types, key=lambda t: t.name)]
    return "\n\n".join(parts)
