"""Choosing the reader for a path."""

import logging
import math
import os
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from endocore.errors import InputError, some_of
from endocore.video.base import Video
from endocore.video.files.dicom_layout import is_dicom, read_layout
from endocore.video.files.dicom_pictures import DicomPictures
from endocore.video.files.video_file import VideoFile
from endocore.video.stills import IMAGE_SUFFIXES, FrameFolder, Still, list_images

logger = logging.getLogger(__name__)


def open_video(path: str | Path, fps: float | None = None) -> Video:
    """Open a video file, a DICOM file, a folder of frames or a still.

    `fps` gives a folder its frame rate. A video file's own timestamps always win.
    """
    path = Path(path)
    if path.is_dir():
        return open_frames(_frame_files(path), fps)
    if not path.is_file():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    if path.suffix.lower() in IMAGE_SUFFIXES:
        return Still(path)
    if not os.access(path, os.R_OK):
        raise InputError(f"{path}: may not be read. Check its permissions.")
    if is_dicom(path) and not (layout := read_layout(path)).holds_mpeg:
        return DicomPictures(path, layout, _checked_rate(path, fps))
    return VideoFile(path)


def open_frames(files: Sequence[Path], fps: float | None = None) -> Video:
    """A video whose frames are one or more pictures, in the order given."""
    return FrameFolder(files, _checked_rate(files[0].parent, fps))


def _checked_rate(path: Path, fps: float | None) -> float | None:
    if fps is not None and not 0 < fps < math.inf:
        raise InputError(f"{path}: the frame rate is {fps}. Give a number above 0.")
    return fps


def _frame_files(folder: Path) -> list[Path]:
    """A doubled or lost file would shift every later frame against its annotations."""
    files = list_images(folder)
    if not files:
        raise InputError(
            f"{folder}: the folder holds no pictures. Give a video file or a folder of frames."
        )
    for first, second in pairwise(files):
        if first.stem == second.stem:
            raise InputError(
                f"{folder}: {first.name} and {second.name} would be the same frame. "
                "Move masks and copies to another folder."
            )
    numbers = [int(found[-1]) for file in files if (found := re.findall(r"\d+", file.stem))]
    gaps = [before + 1 for before, after in pairwise(numbers) if after > before + 1]
    # Where most numbers are skipped, the frames were thinned out on purpose.
    if gaps and len(gaps) < len(files) / 10:
        logger.warning(
            "%s: the numbering skips %s. Frames are counted by file, not by name, so check that "
            "none was lost.",
            folder,
            some_of(gaps),
        )
    return files
