"""DICOM files that hold each frame as a picture of its own."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from endocore.errors import InputError
from endocore.video.base import Video
from endocore.video.files.dicom_layout import DicomLayout, reading_dicom
from endocore.video.frame import Frame, check_picture_size

if TYPE_CHECKING:
    from pydicom import Dataset


class DicomPictures(Video):
    def __init__(self, path: Path, layout: DicomLayout, fps: float | None) -> None:
        self.path, self._fragments, tags = path, layout.fragments, layout.tags
        with reading_dicom(path):
            _check_decodable(path, tags)
            self._count = int(tags.get("NumberOfFrames") or 1)
            down, across = tags.get("PixelAspectRatio") or (1, 1)
            self.stored_size = tags.Columns, tags.Rows
            self.size = max(1, round(tags.Columns * across / down)), tags.Rows
            steps = np.array(tags.get("FrameTimeVector") or [], float, ndmin=1)[1:] / 1000
        check_picture_size(self.size, path)
        if 0 < len(self._fragments) < self._count or self._count < 1:
            raise InputError(
                f"{path}: the DICOM file is damaged: it lacks some of its {self._count:,} frames. "
                "Export it again."
            )
        self.still = self._count == 1
        self._fps = None if self.still else layout.fps or fps
        self._edges = None
        if len(steps) == self._count - 1 > 0 and (steps > 0).all():
            self._edges = np.cumsum([0, *steps, np.median(steps)])
            self._fps = round(self._count / float(self._edges[-1]), 9)

    @property
    def fps(self) -> float | None:
        return self._fps

    def frame_count(self) -> int:
        return self._count

    def frame_edges(self) -> np.ndarray:
        return super().frame_edges() if self._edges is None else self._edges.copy()

    def _read(self, indices: np.ndarray) -> Iterator[Frame]:
        from pydicom import Dataset
        from pydicom.pixels import iter_pixels

        if not len(indices):
            return
        times = self.frame_edges() if self.fps else [0.0 if self.still else math.nan] * self._count
        tags = Dataset()
        options: dict[str, Any] = {}
        if len(self._fragments) == self._count:
            # Or pydicom would walk past all earlier frames to find each one.
            starts, lengths = np.transpose(self._fragments)
            options["extended_offsets"] = (starts - starts[0]).tolist(), lengths.tolist()
        pictures = iter_pixels(self.path, ds_out=tags, indices=indices.tolist(), **options)
        for index in map(int, indices):
            with reading_dicom(self.path):
                picture = _to_rgb(next(pictures), tags)
            yield Frame(index, float(times[index]), self.size, picture)


def _check_decodable(path: Path, tags: "Dataset") -> None:
    from pydicom.pixels import get_decoder

    syntax = tags.file_meta.TransferSyntaxUID
    try:
        is_decodable = get_decoder(syntax).is_available and not syntax.is_deflated
    except NotImplementedError:
        is_decodable = False
    if not is_decodable:
        raise InputError(
            f"{path}: no decoder is installed for its DICOM transfer syntax, {syntax.name}. "
            "Export it as baseline JPEG, H.264 or uncompressed, or install a pydicom plugin for it."
        )


def _to_rgb(stored: np.ndarray, tags: "Dataset") -> np.ndarray:
    """pydicom has already turned YCbCr into RGB."""
    from pydicom.pixels import apply_color_lut

    bits = tags.BitsStored
    if tags.PhotometricInterpretation == "PALETTE COLOR":
        stored = apply_color_lut(stored, tags)[..., :3]
        bits = 8 * stored.itemsize
    elif tags.PixelRepresentation:
        stored = stored.astype(np.int64) + (1 << bits - 1)
    picture = stored if bits == 8 else stored * 2.0 ** (8 - bits)
    picture = picture.astype(np.uint8, copy=False)
    if tags.PhotometricInterpretation == "MONOCHROME1":
        picture = 255 - picture
    return np.dstack([picture] * 3) if picture.ndim == 2 else np.ascontiguousarray(picture)
