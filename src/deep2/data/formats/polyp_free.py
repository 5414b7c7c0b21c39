"""Stills and video files that show no polyp. Give one, or a folder of them.

This format must be named, because pictures without annotation are unknown, not empty.
"""

from pathlib import Path

from deep2.data.reading.draft import Collector, Draft
from deep2.data.reading.folders import files_in, folders_under
from endocore.video import IMAGE_SUFFIXES, VIDEO_SUFFIXES


def recognises(path: Path) -> bool:
    """Never: pictures without annotations are unknown, not empty."""
    return False


def read(path: Path) -> Draft:
    found = Collector(path)
    if path.is_file():
        found.video(path.stem, path)
    for folder in folders_under(path, 4):
        for file in files_in(folder, {*IMAGE_SUFFIXES, *VIDEO_SUFFIXES}):
            found.video(file.relative_to(path).with_suffix("").as_posix(), file)
    return found.draft()
