"""CVAT's XML: exports of a job, task or project, for video or for images, also zipped."""

import zipfile
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from deep2.data.draft import MAX_LISTED_FRAMES, Collector, Draft
from deep2.data.folders import (
    files_in,
    folders_under,
    head_of,
    reading,
    still_names,
    video_beside,
)
from deep2.data.shapes import Corners, around, from_corner, turned
from endocore.errors import InputError
from endocore.io.xml import read_xml, read_zipped_xml, text_of
from endocore.patients import split_in
from endocore.video import VIDEO_SUFFIXES, open_video

_MEMBER = "annotations.xml"
_IDENTITY_RULE = (
    "A polyp is a `polyp_id` attribute, else a group, else a track of more than one frame."
)


def _is_export(file: Path) -> bool:
    if not zipfile.is_zipfile(file):
        return "<annotations>" in head_of(file)
    with zipfile.ZipFile(file) as archive:
        return _MEMBER in archive.namelist()


def _exports(path: Path) -> list[Path]:
    """An archive is passed over where its unpacked copy may be among the others."""
    if path.is_file():
        return [path] if _is_export(path) else []
    inner = [folder / _MEMBER for folder in folders_under(path, 1)[1:]]
    unpacked = [file for file in files_in(path, [".xml"]) + inner if file.is_file()]
    return list(filter(_is_export, unpacked)) or list(filter(_is_export, files_in(path, [".zip"])))


def recognises(path: Path) -> bool:
    return bool(_exports(path))


def _corners(shape: Element) -> Corners:
    def numbers(*names: str) -> list[float]:
        return [float(shape.attrib[name]) for name in names]

    if shape.tag == "polygon":
        return around(np.array([p.split(",") for p in shape.attrib["points"].split(";")], float))
    if shape.tag == "mask":
        return from_corner(*numbers("left", "top", "width", "height"))
    if shape.tag == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        x1, y1, x2, y2 = x - across, y - down, x + across, y + down
    elif shape.tag == "box":
        x1, y1, x2, y2 = numbers("xtl", "ytl", "xbr", "ybr")
    else:
        raise ValueError(f"a `{shape.tag}` marks no area")
    return turned((x1, y1, x2, y2), float(shape.get("rotation", 0)), ((x1 + x2) / 2, (y1 + y2) / 2))


def _identity(thing: Element) -> str:
    group = thing.get("group_id", "0")
    return text_of(thing, ".//attribute[@name='polyp_id']", "" if group == "0" else f"group{group}")


def _visible(track: Element, offset: int, shown: range) -> Iterator[tuple[int, np.ndarray]]:
    """`outside` ends a stretch and is no box. A track without that marker runs to the end."""
    shapes = sorted(
        (
            (int(shape.attrib["frame"]) - offset, shape)
            for shape in track
            if "frame" in shape.attrib
        ),
        key=lambda pair: pair[0],
    )
    for (frame, shape), following in zip_longest(shapes, shapes[1:]):
        if shape.get("outside") == "1":
            continue
        if frame not in shown:
            raise ValueError(f"track {track.get('id')} has a box outside its task's frames")
        end, target = following or (shown.stop, shape)
        here, there = np.array(_corners(shape)), np.array(_corners(target))
        for between in range(frame, min(end, shown.stop), shown.step):
            yield between, here + (there - here) * (between - frame) / (end - frame)


def _shown_frames(task: Element) -> range:
    step = int(text_of(task, "frame_filter", "step=1").removeprefix("step="))
    start = int(text_of(task, "start_frame", "0"))
    stop = int(text_of(task, "stop_frame") or start + step * (int(text_of(task, "size")) - 1))
    if not 0 <= start <= stop < MAX_LISTED_FRAMES:
        raise ValueError(f"a task has frames {start} to {stop}; the limit is {MAX_LISTED_FRAMES:,}")
    return range(start, stop + 1, step)


def _add_video(found: Collector, file: Path, meta: Element, task: Element) -> tuple[str, int]:
    folder = file.resolve().parent.name if file.name == _MEMBER else file.stem
    source, title = (
        text_of(task, "source") or text_of(meta, "source"),
        text_of(task, "name", folder),
    )
    name = Path(source or title).stem if source or Path(title).suffix in VIDEO_SUFFIXES else title
    video = video_beside(file, source or title, title) or video_beside(
        found.source, source or title
    )
    frames = _shown_frames(task).stop
    if video and (length := open_video(video).frame_count()) > frames:
        found.notes.append(
            f"`{name}` has {length} frames; those after CVAT's {frames} are ignored."
        )
        frames = length
    dumped = files_in(file.parent / "images") if file.name == _MEMBER else []
    holder = task if task.find("original_size") is not None else meta
    size = {
        side: int(text_of(holder, f"original_size/{side}", "0")) for side in ("width", "height")
    }
    pictures = video or (dumped if len(dumped) == frames else None)
    found.video(name, pictures, frames=frames, split=split_in(text_of(task, "subset")), **size)
    return name, frames


def _add_task(
    found: Collector, file: Path, meta: Element, task: Element, things: list[Element], offset: int
) -> None:
    name, frames = _add_video(found, file, meta, task)
    shown = _shown_frames(task)
    annotated = set(shown)
    for thing in things:
        if thing.tag == "image":
            for shape in (shape for shape in thing if shape.tag != "tag"):
                frame = int(thing.attrib["id"]) - offset
                found.box(name, frame, _corners(shape), _identity(shape), shape.attrib["label"])
            continue
        boxes = dict(_visible(thing, offset, shown))
        # CVAT exports each box that was drawn alone as a track of its own.
        polyp_id = _identity(thing) or (thing.attrib["id"] if len(boxes) > 1 else "")
        for frame, corners in boxes.items():
            # Between two sampled frames of a track, the polyp is taken to stay in view.
            stays = shown.step if frame + shown.step in boxes else 1
            for skipped in range(stays):
                moved = (boxes.get(frame + shown.step, corners) - corners) * skipped / shown.step
                found.box(name, frame + skipped, corners + moved, polyp_id, thing.attrib["label"])
                annotated.add(frame + skipped)
    found.annotated(name, annotated, frames)


def _add_stills(found: Collector, file: Path, images: list[Element]) -> None:
    homes = [file.parent / "images", file.parent]
    places = [
        [
            home / part / image.attrib["name"]
            for home in homes
            for part in ("", image.get("subset", ""))
        ]
        for image in images
    ]
    files = [
        next((place for place in options if place.is_file()), options[0]) for options in places
    ]
    for image, picture, name in zip(images, files, still_names(files), strict=True):
        size = {side: image.get(side) for side in ("width", "height")}
        found.video(name, picture, still=True, split=split_in(image.get("subset", "")), **size)
        for shape in (shape for shape in image if shape.tag != "tag"):
            found.box(name, 0, _corners(shape), _identity(shape), shape.attrib["label"])


def _add_export(found: Collector, file: Path) -> None:
    root = read_zipped_xml(file, _MEMBER) if zipfile.is_zipfile(file) else read_xml(file)
    meta = root.find("meta")
    if meta is None or not (tasks := meta.findall(".//task") or meta.findall("job")):
        raise InputError(f"{file}: describes no task. Export it as `CVAT for video 1.1`.")
    things = root.findall("track") + root.findall("image")
    if len(tasks) > 1 and {t.get("task_id") for t in things} - {text_of(t, "id") for t in tasks}:
        raise InputError(f"{file}: does not say which task each track is in. Export task by task.")
    offset, subset = 0, ""
    for task in tasks:
        # A project numbers its frames on through the tasks of each subset.
        offset, subset = offset * (subset == text_of(task, "subset")), text_of(task, "subset")
        own = [t for t in things if len(tasks) == 1 or t.get("task_id") == text_of(task, "id")]
        if text_of(task, "mode") == "annotation" and all(t.tag == "image" for t in own):
            _add_stills(found, file, own)
        else:
            _add_task(found, file, meta, task, own, offset)
        shown = _shown_frames(task)
        offset += shown.start + shown.step * len(shown)


def read(path: Path) -> Draft:
    found = Collector(path, _IDENTITY_RULE)
    for file in _exports(path):
        with reading(file, "cvat"):
            _add_export(found, file)
    return found.draft()
