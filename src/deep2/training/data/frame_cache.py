"""Cropped and scaled training frames on disk, so that no step has to seek in a video."""

import os
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from pathlib import Path

import cv2
import numpy as np

from endocore.code_key import code_key
from endocore.crop import find_crop
from endocore.errors import InputError
from endocore.io.files import atomic_path, key_of, read_json, write_json
from endocore.preprocess import Letterbox
from endocore.video import Crop, Video

# Near enough to lossless for training, at a fifth of PNG's size and decoding time.
JPEG = (
    *(cv2.IMWRITE_JPEG_QUALITY, 98),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
)


def cache_folder(run_folder: Path) -> Path:
    """Frames are patient data, so they stay with the run unless the user names another place."""
    return Path(os.environ.get("ENDOCORE_CACHE") or run_folder / "cache") / "frames"


@dataclass(frozen=True)
class CachedVideo:
    folder: Path
    letterbox: Letterbox

    def path(self, frame: int) -> Path:
        return self.folder / f"{frame}.jpg"

    def picture(self, frame: int) -> np.ndarray:
        picture = cv2.imdecode(np.fromfile(self.path(frame), np.uint8), cv2.IMREAD_COLOR_RGB)
        if picture is None:
            raise InputError(f"{self.path(frame)}: damaged. Delete it, and add --resume.")
        return picture


def cache_frames(cache: Path, video: Video, frames: Iterable[int], side: int) -> CachedVideo:
    """Store those of a video's frames that the cache lacks, in one pass through the video."""
    maker = code_key("endocore"), cv2.__version__, JPEG
    folder = cache / key_of(maker, video.fingerprint(), str(video.crop), side)
    if not (folder / "crop.json").exists():
        write_json(folder / "crop.json", astuple(find_crop(video)))
    cached = CachedVideo(folder, Letterbox(Crop(*read_json(folder / "crop.json")), side))
    if missing := sorted(frame for frame in set(frames) if not cached.path(frame).exists()):
        for frame in video.frames_at(missing):
            picture = cv2.cvtColor(cached.letterbox.picture(frame), cv2.COLOR_RGB2BGR)
            with atomic_path(cached.path(frame.index)) as partial:
                partial.write_bytes(cv2.imencode(".jpg", picture, JPEG)[1].tobytes())
    return cached
