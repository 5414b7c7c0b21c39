"""Choosing the reader for a path."""

import math
from collections.abc import Sequence
from pathlib import Path

from endocore.errors import InputError
from endocore.video.base import Video
from endocore.video.file import VideoFile
from endocore.video.stills import IMAGE_SUFFIXES, FrameFolder, Still, list_images


def open_video(path: str | Path, fps: float | None = None) -> Video:
    """Open a video file, a folder of frames or a still.

    `fps` gives a folder its frame rate. A video file's own timestamps always win.
    """
    path = Path(path)
    if path.is_dir():
        if not (files := list_images(path)):
            raise InputError(
                f"{path}: the folder holds no pictures. Give a video file or a folder of frames."
            )
        return open_frames(files, fps)
    if not path.is_file():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    return Still(path) if path.suffix.lower() in IMAGE_SUFFIXES else VideoFile(path)


def open_frames(files: Sequence[Path], fps: float | None = None) -> Video:
    """A video whose frames are one or more pictures, in the order given."""
    if fps is not None and not 0 < fps < math.inf:
        raise InputError(f"{files[0].parent}: the frame rate is {fps}. Give a number above 0.")
    return FrameFolder(files, fps)
