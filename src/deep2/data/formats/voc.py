"""Pascal VOC: an XML file a still. Subfolders of `Annotations` are videos, as in ImageNet-VID."""

from pathlib import Path
from xml.etree.ElementTree import Element

from deep2.data.reading.draft import Collector, Draft
from deep2.data.reading.folders import by_stem, child, files_in, folders_in, gap_notes
from deep2.data.reading.shapes import voc_boxes, voc_size
from deep2.data.reading.text_files import head_of, lines_of, reading
from endocore.errors import InputError
from endocore.io.xml import read_xml, text_of

_RULES = (
    "VOC corners are read as edges from 0; format `voc-1based` reads them as pixels from 1.",
    "VOC corners are read as pixels counted from 1.",
)


def _annotations(path: Path) -> Path:
    return child(path, "annotations", "annotation") or path


def recognises(path: Path) -> bool:
    home = _annotations(path)
    folders = [home, *(folders_in(home) if home != path else ())]
    firsts = (file for folder in folders for file in files_in(folder, [".xml"])[:1])
    return any("</annotation>" in head_of(file) for file in firsts)


def _splits(path: Path) -> dict[str, str]:
    splits: dict[str, str] = {}
    for split in ("train", "val", "test"):
        file = path / "ImageSets" / "Main" / f"{split}.txt"
        for name in filter(None, lines_of(file) if file.is_file() else ()):
            if splits.setdefault(name, split) != split:
                raise InputError(f"{file}: `{name}` is also in {splits[name]}. Keep it in one.")
    return splits


def _add_boxes(found: Collector, name: str, frame: int, annotation: Element, origin: int) -> None:
    for thing, (x1, y1, x2, y2) in voc_boxes(annotation):
        if text_of(thing, "difficult") == "1":
            found.doubtful(name, frame)
        elif x2 or y2:  # Some converters mark a negative with a box of zeros.
            corners = (x1 - origin, y1 - origin, x2, y2)
            found.box(
                name, frame, corners, text_of(thing, "trackid"), text_of(thing, "name", "polyp")
            )


def _add_frames(
    found: Collector, name: str, files: list[Path | None], origin: int
) -> dict[str, float]:
    """Returns the size that the annotations state."""
    size = {}
    for frame, file in enumerate(files):
        if file:
            with reading(file, "voc"):
                annotation = read_xml(file)
                _add_boxes(found, name, frame, annotation, origin)
                size = voc_size(annotation)
    found.annotated(name, (frame for frame, file in enumerate(files) if file), len(files))
    return size


def read(path: Path, origin: int = 0) -> Draft:
    found, splits = Collector(path, _RULES[origin]), _splits(path)
    home, picture_home = (
        _annotations(path),
        child(path, "jpegimages", "images", "image", "data") or path,
    )
    stills, files = by_stem(files_in(picture_home)), by_stem(files_in(home, [".xml"]))
    for name in stills | files:
        size = _add_frames(found, name, [files.get(name)], origin)
        found.video(name, stills.get(name), still=True, split=splits.get(name, ""), **size)
    for video in folders_in(home) if home != path else ():
        pictures, files = files_in(picture_home / video.name), by_stem(files_in(video, [".xml"]))
        frames = pictures or list(files.values())
        size = _add_frames(found, video.name, [files.get(frame.stem) for frame in frames], origin)
        found.video(
            video.name, pictures, frames=len(frames), split=splits.get(video.name, ""), **size
        )
        found.notes += gap_notes(frames)
    return found.draft()
