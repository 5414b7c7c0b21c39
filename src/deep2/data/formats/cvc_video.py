"""CVC-VideoClinicDB. Give the folder of numbered videos, and `--fps`.

Each video's folder holds its frames, and masks whose names end in `_mask` or `_polyp`, or else the
folders `images` and `masks`. A video counts as one polyp. There are no splits.
"""

from pathlib import Path

from deep2.data.masks import MaskSet
from deep2.data.reading.draft import Collector, Draft
from deep2.data.reading.folders import child, files_in, folders_under, gap_notes, last_number


def _pictures_and_masks(video: Path) -> tuple[list[Path], list[Path]]:
    if (images := child(video, "images")) and (masks := child(video, "masks")):
        return files_in(images), files_in(masks)
    files = files_in(video)
    named = [file for file in files if file.stem.endswith(("_mask", "_polyp"))]
    return list(set(files) - set(named)), named


def _videos(path: Path) -> list[Path]:
    return [folder for folder in folders_under(path, 2)[1:] if folder.name.isdecimal()]


def recognises(path: Path) -> bool:
    return any(_pictures_and_masks(video)[1] for video in _videos(path))


def read(path: Path) -> Draft:
    masks = MaskSet(found := Collector(path, "Each video counts as one polyp."))
    for video in _videos(path):
        pictures, files = _pictures_and_masks(video)
        pictures.sort(key=last_number)
        by_number = {last_number(mask): mask for mask in files}
        masks.clip(video.name, pictures, [by_number.get(last_number(p)) for p in pictures])
        found.notes += gap_notes(pictures)
    masks.finish()
    return found.draft()
