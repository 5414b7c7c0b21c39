"""The public names, each followed by the classes that it returns. mkdocstrings renders them."""

import re
from collections.abc import Iterator
from contextlib import suppress

import griffe
from writing import SOURCE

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


def _public_names(tool: str) -> dict[str, str]:
    stub = (SOURCE / tool / "__init__.pyi").read_text("utf-8")
    imports = re.findall(r"^from (\S+) import (\w+)", stub, re.MULTILINE)
    names = {f"{tool}.{name}": f"{tool}{module}.{name}" for module, name in imports}
    return dict(sorted(names.items(), key=lambda item: (not item[0].islower(), item[0])))


def _results(found: griffe.Object, modules: griffe.ModulesCollection) -> Iterator[griffe.Object]:
    """Our classes that a function returns, or that a class's fields and calls hold."""
    members = [found] if found.is_function else found.members.values()
    for member in members:
        hidden = member.name.startswith("_") and member.name != "__call__"
        annotation = None if hidden else getattr(member, "annotation", None)
        for part in annotation.iterate(flat=True) if isinstance(annotation, griffe.Expr) else ():
            with suppress(KeyError):  # Another library's class.
                if isinstance(part, griffe.ExprName) and modules[part.canonical_path].is_class:
                    yield modules[modules[part.canonical_path].canonical_path]


def _entry(heading: str, found: griffe.Object) -> str:
    options = {"heading": heading, "toc_label": heading.rpartition(".")[2]}
    if found.name == "TrainConfig":
        keys = f"config.md#{found.package.name}"
        return f"### {heading}\n\nA config as an object, with [the same keys]({keys}) as the file."
    return f"::: {found.path}\n    options: {options}"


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
    for title, names in groups.items():
        parts.append(f"## {title}")
        named = {name: modules[modules[path].canonical_path] for name, path in names.items()}
        parts += [_entry(name, found) for name, found in named.items()]
        results = []
        waiting = [found for found in named.values() if found.name != "TrainConfig"]
        while waiting:
            for result in _results(waiting.pop(), modules):
                if result.path not in listed:
                    listed.add(result.path)
                    results.append(result)
                    waiting.append(result)
        if results:
            parts.append(f"## {title}: results")
            parts += [_entry(each.name, each) for each in sorted(results, key=lambda r: r.name)]
    return "\n\n".join(parts)
