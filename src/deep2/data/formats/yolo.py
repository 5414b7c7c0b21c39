"""YOLO as Ultralytics lays it out: stills, each with a text file of normalised boxes."""

from pathlib import Path
from typing import Any

import numpy as np

from deep2.data.draft import Collector, Draft
from deep2.data.folders import (
    files_in,
    folders_under,
    head_of,
    lines_of,
    number_rows,
    still_names,
)
from deep2.data.shapes import around, from_centre
from endocore.config import read_yaml
from endocore.errors import InputError
from endocore.io.tables import resolve_path
from endocore.patients import split_in
from endocore.video import open_video

_YAML = (".yaml", ".yml")


def _config(path: Path) -> Path | None:
    if path.is_file():
        return path if path.suffix.lower() in _YAML else None
    found = [
        file for file in files_in(path, _YAML) if "names:" in (h := head_of(file)) or "nc:" in h
    ]
    if len(found) > 1:
        raise InputError(f"{path}: has several YOLO configs. Give the path of one.")
    return found[0] if found else None


def recognises(path: Path) -> bool:
    return _config(path) is not None or ((path / "images").is_dir() and (path / "labels").is_dir())


def _pictures(place: Path) -> list[Path]:
    if place.is_file():
        return [resolve_path(place.parent, line) for line in lines_of(place) if line]
    return [file.absolute() for folder in folders_under(place, 4) for file in files_in(folder)]


def _listed(config: Path, settings: dict[str, Any]) -> dict[Path, str]:
    """Each picture's split. Only places and names are read: `download` may hold a script."""
    home, root = config.absolute().parent, str(settings.get("path") or ".")
    roots = [resolve_path(home, root), home, resolve_path(home.parent, root)]
    splits: dict[Path, str] = {}
    for key in ("train", "val", "validation", "test"):
        entries = settings.get(key) or []
        for entry in map(str, entries if isinstance(entries, list) else [entries]):
            options = [
                resolve_path(r, e) for r in roots for e in (entry, entry.removeprefix("../"))
            ]
            if not (place := next((option for option in options if option.exists()), None)):
                raise InputError(f"{config}: `{key}` names {entry}, which is missing. Correct it.")
            pictures = _pictures(place)
            _check_labelled(place, pictures)
            for picture in pictures:
                if splits.setdefault(picture, split_in(key)) != split_in(key):
                    raise InputError(f"{config}: {picture} is in two splits. Keep it in one.")
    return splits


def _label_file(picture: Path) -> Path:
    before, found, after = picture.as_posix().rpartition("/images/")
    return Path(f"{before}/labels/{after}" if found else after).with_suffix(".txt")


def _check_labelled(place: Path, pictures: list[Path]) -> None:
    """A missing label file means no polyp, so a misplaced folder would empty the whole split."""
    if pictures and not any(_label_file(picture).is_file() for picture in pictures):
        raise InputError(
            f"{place}: no picture has labels, such as {_label_file(pictures[0])}. Correct the "
            "folder's name, or add one empty label file if none shows a polyp."
        )


def _add_boxes(found: Collector, name: str, picture: Path, labels: dict[int, Any]) -> None:
    file = _label_file(picture)
    for kind, *numbers in number_rows(file, 5) if file.is_file() else ():
        size, polygon = open_video(picture).size, len(numbers) > 5
        if max(numbers if polygon else numbers[:4]) > 1.5:
            raise InputError(
                f"{file}: holds pixels. Divide them by the picture's width and height."
            )
        corners = (
            around(np.reshape(numbers, (-1, 2)) * size)
            if polygon
            else from_centre(numbers[:4], size)
        )
        found.box(name, 0, corners, label=str(labels.get(int(kind), f"class {kind:g}")))


def read(path: Path) -> Draft:
    if config := _config(path):
        settings = read_yaml(config)
        splits, names = _listed(config, settings), settings.get("names") or ["polyp"]
    else:
        splits = {file: split_in(file.parent.name) for file in _pictures(path / "images")}
        names = ["polyp"]
        _check_labelled(path, list(splits))
    pairs = names.items() if isinstance(names, dict) else enumerate(names)
    labels = {int(number): name for number, name in pairs}
    found = Collector(path, "YOLO pictures are stills, and name neither videos nor patients.")
    found.class_names = {str(number): str(name) for number, name in labels.items()}
    for (picture, split), name in zip(splits.items(), still_names(list(splits)), strict=True):
        found.video(name, picture, split=split)
        _add_boxes(found, name, picture, labels)
    if bare := sum(not _label_file(picture).is_file() for picture in splits):
        found.notes.append(f"Pictures without a label file count as polyp-free: {bare:,}.")
    return found.draft()
