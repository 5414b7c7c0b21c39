"""Choosing the reader for a path."""

import math
from pathlib import Path

from endocore.errors import InputError
from endocore.video.base import Video
from endocore.video.file import VideoFile
from endocore.video.stills import IMAGE_SUFFIXES, FrameFolder, Still


def open_video(path: str | Path, fps: float | None = None) -> Video:
    """Open a video file, a folder of frames or a still.

    `fps` gives a folder its frame rate. A video file's own timestamps always win.
    """
    path = Path(path)
    if fps is not None and not 0 < fps < math.inf:
        raise InputError(f"{path}: the frame rate is {fps}. Give a number above 0.")
    if path.is_dir():
        return FrameFolder(path, fps)
    if not path.is_file():
        raise InputError(f"{path}: no such file or folder. Check the path.")
    return Still(path) if path.suffix.lower() in IMAGE_SUFFIXES else VideoFile(path, fps)
