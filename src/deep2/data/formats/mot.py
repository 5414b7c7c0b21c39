"""MOTChallenge: a folder per sequence. Frames and pixels count from 1."""

import configparser
from collections.abc import Mapping
from pathlib import Path

from deep2.data.draft import Collector, Draft
from deep2.data.folders import (
    files_in,
    folders_under,
    lines_of,
    number_rows,
    video_beside,
)
from deep2.data.shapes import Corners, from_corner
from endocore.errors import InputError
from endocore.patients import split_in

MOT_RULE = "MOT frames and pixels are read as counting from 1."


def mot_box(file: Path, row: list[float]) -> tuple[int, Corners]:
    if row[0] < 1 or not row[0].is_integer():
        raise InputError(
            f"{file}: has frame {row[0]:g}, but MOT frames count from 1. Renumber them."
        )
    return int(row[0]) - 1, from_corner(row[2] - 1, row[3] - 1, row[4], row[5])


def _sequences(path: Path) -> list[Path]:
    return [folder for folder in folders_under(path, 2) if (folder / "gt" / "gt.txt").is_file()]


def recognises(path: Path) -> bool:
    return bool(_sequences(path))


def _settings(file: Path) -> Mapping[str, str]:
    if not file.is_file():
        return {}
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_string("\n".join(lines_of(file)))
    except configparser.Error as error:
        raise InputError(f"{file}: not a valid settings file. Export it again.") from error
    return parser["Sequence"]


def _add_sequence(found: Collector, folder: Path) -> None:
    name, info = folder.resolve().name, _settings(folder / "seqinfo.ini")
    frames = folder / info.get("imdir", "img1")
    keys = {"fps": "framerate", "frames": "seqlength", "width": "imwidth", "height": "imheight"}
    found.video(
        name,
        frames
        if files_in(frames)
        else video_beside(folder, name) or video_beside(found.source, name),
        split=split_in(folder.parent.name) if folder.parent != found.source != folder else "",
        **{column: float(info.get(key, "nan")) for column, key in keys.items()},
    )
    truth, names = folder / "gt" / "gt.txt", folder / "gt" / "labels.txt"
    labels = dict(enumerate(lines_of(names), 1)) if names.is_file() else {1: "polyp", -1: "polyp"}
    for row in number_rows(truth, 6):
        frame, corners = mot_box(truth, row)
        consider, kind = [*row[6:8], 1, 1][:2]
        if consider == 0:
            found.doubtful(name, frame)
        else:
            polyp_id = "" if row[1] < 0 else int(row[1])
            found.box(name, frame, corners, polyp_id, labels.get(int(kind), f"class {kind:g}"))


def read(path: Path) -> Draft:
    found = Collector(path, MOT_RULE)
    for folder in _sequences(path):
        _add_sequence(found, folder)
    return found.draft()
