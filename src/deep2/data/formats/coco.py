"""COCO, whose images are stills, and COCO-VID, whose images are frames of videos."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from deep2.data.draft import MAX_LISTED_FRAMES, Collector, Draft
from deep2.data.folders import (
    files_in,
    folders_under,
    head_of,
    reading,
    still_names,
    video_beside,
)
from deep2.data.shapes import from_corner
from endocore.io.files import MAX_EXPORT_MIB, read_json
from endocore.io.tables import clean_text, resolve_path
from endocore.patients import split_in
from endocore.video import VIDEO_SUFFIXES, open_video

Json = dict[str, Any]
Places = dict[str, tuple[str, int]]

_START = re.compile(r'\{.*"(images|annotations|videos)"\s*:\s*\[\s*[{\]]', re.S)
_ALL_POSITIVE = "Every listed picture shows a polyp, so false alarms cannot be measured here."


def _exports(path: Path) -> list[Path]:
    inside = [file for folder in folders_under(path, 1) for file in files_in(folder, [".json"])]
    return [file for file in ([path] if path.is_file() else inside) if _START.match(head_of(file))]


def recognises(path: Path) -> bool:
    return bool(_exports(path))


def _first(entry: Json, *names: str, default: Any = "") -> Any:
    return next((entry[name] for name in names if entry.get(name) is not None), default)


def _picture_home(export: Path, images: list[Json]) -> Path:
    """COCO does not say which folder its names are relative to."""
    near, above = export.parent, export.resolve().parents[1]
    own = export.stem.split("_")[-1]
    inner = ("", f"images/{own}", own, f"images/{split_in(export.stem)}", "images")
    homes = [base / part for base in (near, above) for part in inner]
    names = [image["file_name"] for image in images[:20] if "file_name" in image]
    return next((h for h in homes if any(resolve_path(h, n).is_file() for n in names)), near)


def _described(entry: Json, split: str) -> Json:
    sizes = {side: entry.get(side) for side in ("width", "height")}
    return {
        **sizes,
        "split": entry.get("split", split),
        "patient_id": str(_first(entry, "patient_id")),
    }


def _add_video(
    found: Collector, export: Path, video: Json, images: list[Json], home: Path
) -> Places:
    title = str(_first(video, "name", "file_name", "id"))
    name = clean_text(Path(title).stem if Path(title).suffix.lower() in VIDEO_SUFFIXES else title)
    listed = {
        int(_first(image, "frame_id", "frame_index", default=None)): image for image in images
    }
    frames = int(_first(video, "frames", "length", default=max(listed, default=-1) + 1))
    if len(listed) < len(images) or frames > MAX_LISTED_FRAMES:
        raise ValueError(
            f"frame ids of `{name}` repeat, or pass the limit of {MAX_LISTED_FRAMES:,}"
        )
    named = resolve_path(export.parent, video.get("file_name", ""))
    pictures: Path | list[Path] | None = named if "file_name" in video and named.exists() else None
    pictures = pictures or video_beside(export, title)
    if isinstance(pictures, Path):
        frames = max(frames, open_video(pictures).frame_count())
    elif listed and resolve_path(home, images[0].get("file_name", "")).is_file():
        shown, pictures = listed[min(listed)], []
        for frame in range(frames):
            shown = listed.get(frame, shown)
            pictures.append(resolve_path(home, shown["file_name"]))
        if len(listed) < frames:
            found.notes.append("Frames that the file does not list repeat the picture before them.")
    entry = {**(images[0] if images else {}), **video}
    columns = _described(entry, split_in(export.stem, export.parent.name))
    found.video(name, pictures, frames=frames, fps=video.get("fps"), **columns)
    found.annotated(name, listed, frames)
    return {str(image["id"]): (name, frame) for frame, image in listed.items()}


def _add_stills(found: Collector, export: Path, images: list[Json], home: Path) -> Places:
    files = [resolve_path(home, image["file_name"]) for image in images]
    places = {}
    for image, file, stem in zip(images, files, still_names(files), strict=True):
        name = clean_text(str(image.get("name", stem)))
        columns = _described(image, split_in(export.stem, export.parent.name))
        found.video(name, file, still=True, **columns)
        places[str(image["id"])] = name, 0
    return places


def _add_export(found: Collector, export: Path) -> Places:
    content = read_json(export, MAX_EXPORT_MIB)
    home, by_video = _picture_home(export, content["images"]), defaultdict(list)
    for image in content["images"]:
        by_video[image.get("video_id")].append(image)
    places = _add_stills(found, export, by_video.pop(None, []), home)
    videos = {video_id: {"id": video_id} for video_id in by_video}
    for video_id, video in (videos | {v["id"]: v for v in content.get("videos", ())}).items():
        places |= _add_video(found, export, video, by_video[video_id], home)
    if len(places) < len(content["images"]):
        raise ValueError("two images have one id")
    labels = {category["id"]: category["name"] for category in content.get("categories", ())}
    found.class_names |= {str(number): clean_text(name) for number, name in labels.items()}
    for entry in content["annotations"]:
        if (place := places.get(str(entry["image_id"]))) is None:
            raise ValueError(f"a box is on image {entry['image_id']}, which is not listed")
        if entry.get("iscrowd") or entry.get("ignore"):
            found.doubtful(*place)
            continue
        polyp_id = _first(entry, "polyp_id", "instance_id", "track_id", "unique_id")
        label = labels.get(entry.get("category_id"), "polyp")
        found.box(
            *place,
            from_corner(*map(float, entry["bbox"])),
            "" if polyp_id == -1 else polyp_id,
            label,
        )
    if len({str(entry["image_id"]) for entry in content["annotations"]}) == len(places):
        found.notes.append(_ALL_POSITIVE)
    found.synthetic |= isinstance(info := content.get("info"), dict) and bool(info.get("synthetic"))
    return places


def read(path: Path) -> Draft:
    found, count = Collector(path), 0
    image_ids: Places = {}
    for export in (exports := _exports(path)):
        with reading(export, "coco"):
            places = _add_export(found, export)
        image_ids |= places
        count += len(places)
    draft = found.draft()
    draft.files = {str(export): export for export in exports}
    # Ids that repeat across files cannot say which picture a result is for.
    draft.image_ids = image_ids if count == len(image_ids) else {}
    return draft
