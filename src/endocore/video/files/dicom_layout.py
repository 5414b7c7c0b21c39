"""A DICOM file's layout. Only tags that describe pixels and timing are ever read."""

import io
import struct
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from endocore.errors import InputError

if TYPE_CHECKING:
    from pydicom import Dataset

_TAGS = [
    *("Rows", "Columns", "NumberOfFrames", "SamplesPerPixel", "BitsAllocated", "BitsStored"),
    *("PhotometricInterpretation", "PixelAspectRatio", "PixelRepresentation"),
    *("FrameTime", "FrameTimeVector", "CineRate", "RecommendedDisplayFrameRate"),
]
_PIXEL_DATA_HEADER_BYTES, _ITEM_HEADER_BYTES = 12, 8
_END_OF_FRAGMENTS = b"\xfe\xff\xdd\xe0"


def is_dicom(path: Path) -> bool:
    """Archives often export files without a suffix."""
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


@contextmanager
def reading_dicom(path: Path) -> Iterator[None]:
    """pydicom raises many kinds of error, whose text may quote the file's bytes."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{path}: the DICOM file is truncated or damaged ({type(error).__name__}). "
            "Export it again."
        ) from None


@dataclass(frozen=True)
class DicomLayout:
    tags: "Dataset"
    #: The start and length in the file of each piece of compressed pixels.
    fragments: list[tuple[int, int]]
    holds_mpeg: bool
    fps: float | None


def read_layout(path: Path) -> DicomLayout:
    import pydicom
    from pydicom.pixels.utils import get_expected_length

    with reading_dicom(path), path.open("rb") as file:
        tags = pydicom.dcmread(file, stop_before_pixels=True, specific_tags=[*_TAGS])
        if "Rows" not in tags:
            raise InputError(
                f"{path}: the DICOM file holds no pictures. It is a report, an index or "
                "truncated. Give the recording itself."
            )
        syntax, fragments = tags.file_meta.TransferSyntaxUID, []
        bytes_left = path.stat().st_size - file.tell()
        if syntax.is_encapsulated:
            fragments = _fragments(file)
        elif not syntax.is_deflated and get_expected_length(tags) > bytes_left:
            raise EOFError
        return DicomLayout(tags, fragments, syntax in pydicom.uid.MPEGTransferSyntaxes, _fps(tags))


def _fps(tags: "Dataset") -> float | None:
    if (frame_ms := tags.get("FrameTime") or 0) > 0:
        return round(1000 / float(frame_ms), 9)
    rate = tags.get("CineRate") or tags.get("RecommendedDisplayFrameRate") or 0
    return float(rate) if rate > 0 else None


def _fragments(file: BinaryIO) -> list[tuple[int, int]]:
    from pydicom.encaps import parse_basic_offsets, parse_fragments

    file.seek(_PIXEL_DATA_HEADER_BYTES, io.SEEK_CUR)
    parse_basic_offsets(file)
    found = []
    for place in parse_fragments(file)[1]:
        file.seek(place)
        found.append((place + _ITEM_HEADER_BYTES, struct.unpack("<4xI", file.read(8))[0]))
    # pydicom takes the end of a truncated file for the end of the pixels.
    file.seek(sum(found[-1]))
    if file.read(4) != _END_OF_FRAGMENTS:
        raise EOFError
    return found


class _Joined(io.RawIOBase):
    """Pieces of a file, read as one file."""

    def __init__(self, file: BinaryIO, pieces: list[tuple[int, int]]) -> None:
        self._file, self._pieces, self._at = file, pieces, 0
        self._ends = list(accumulate(length for _, length in pieces))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._at = max(0, offset + (0, self._at, self._ends[-1])[whence])
        return self._at

    def readinto(self, buffer: Any) -> int:
        piece = bisect_right(self._ends, self._at)
        if piece == len(self._pieces):
            return 0
        left = self._ends[piece] - self._at
        self._file.seek(sum(self._pieces[piece]) - left)
        content = self._file.read(min(left, len(buffer)))
        buffer[: len(content)] = content
        self._at += len(content)
        return len(content)


@contextmanager
def open_video_bytes(path: Path) -> Iterator[BinaryIO]:
    """A video file, or the one inside a DICOM file. No copy of it is made."""
    with path.open("rb") as file:
        if is_dicom(path):
            yield io.BufferedReader(_Joined(file, read_layout(path).fragments))
        else:
            yield file
