"""Signs of truncation and damage that show without decoding.

FFmpeg reads what it can of a broken file and ends as if at its end. A header's frame count is no
evidence, since recorders often get it wrong, so these checks rest on lengths in bytes.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import av.logging

from endocore.video.container import damaged

_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_UNKNOWN_LENGTH = 0xFFFFFFFF
# These skip to the next intact block, log it and carry on.
_RESYNCING_DEMUXERS = ("matroska,webm", "asf", "flv", "nut", "mxf")
_LOG_LOCK = threading.Lock()
_PLACE_OF_PREFIX_SIZE = {"h264": 4, "hevc": 21}
_HOLE = bytes(64)


def check_length(path: Path, container: str) -> None:
    """Refuse a file that is shorter than its own structure says."""
    size = path.stat().st_size
    with path.open("rb") as file:
        head = file.read(1 << 16)
        declared = 0
        if container == "mpegts":
            declared = min(size + -size % packet for packet in _transport_packet_sizes(head))
        elif container == "asf" and (start := head.find(_ASF_FILE_PROPERTIES)) >= 0:
            is_broadcast = int.from_bytes(head[start + 88 : start + 89]) & 1
            declared = (
                0 if is_broadcast else int.from_bytes(head[start + 40 : start + 48], "little")
            )
        while container in ("avi", "mov") and declared + 8 <= size:
            file.seek(declared)
            if not (length := _block_length(file.read(16), container)):
                # Padding may follow a whole movie, but a fragment is followed by the next.
                if container == "mov" and b"mvex" in head and any(file.read(1 << 12)):
                    raise damaged(path, f"bad data near byte {declared}")
                break
            declared += length
    if declared > size:
        raise damaged(path, f"it has {size:,} bytes of at least {declared:,}")


def _transport_packet_sizes(head: bytes) -> list[int]:
    """The sizes at which sync bytes recur from the file's start, or else 1, which any file fits."""
    layouts = [(188, 0), (192, 4), (204, 0)]
    return [size for size, first in layouts if set(head[first::size][:8]) == {0x47}] or [1]


def _block_length(header: bytes, container: str) -> int:
    """The length of a top-level RIFF chunk or MP4 box; 0 for padding or an open-ended one."""
    if container == "avi":
        length = int.from_bytes(header[4:8], "little")
        return length + 8 if header[:4] == b"RIFF" and length != _UNKNOWN_LENGTH else 0
    length = int.from_bytes(header[:4])
    if not header[4:8].isalnum():
        return 0
    return int.from_bytes(header[8:]) if length == 1 else length


@contextmanager
def ffmpeg_log() -> Iterator[list[tuple[int, str, str]]]:
    """Collect this thread's messages, the only trace of some skipped data."""
    with _LOG_LOCK, av.logging.Capture() as log:
        level, skip_repeated = av.logging.get_level(), av.logging.get_skip_repeated()
        av.logging.set_level(av.logging.INFO)
        av.logging.set_skip_repeated(False)
        try:
            yield log
        finally:
            av.logging.set_level(level)
            av.logging.set_skip_repeated(skip_repeated)


def check_log(path: Path, log: list[tuple[int, str, str]]) -> None:
    for level, source, message in log:
        is_loss = level <= av.logging.ERROR or message.startswith("freeing incomplete packet")
        if is_loss and source in _RESYNCING_DEMUXERS:
            raise damaged(path, message.strip())


class UnitChecker:
    """Follows the units that H.264 and HEVC packets consist of. Other codecs pass unchecked."""

    def __init__(self, path: Path, stream: av.VideoStream) -> None:
        self._path = path
        self._codec = stream.codec_context.name
        self._header = stream.codec_context.extradata or b""
        place = _PLACE_OF_PREFIX_SIZE.get(self._codec, len(self._header))
        # MP4 and Matroska put a length before each unit; other containers put a start code.
        is_prefixed = len(self._header) > place and self._header[0] == 1
        self._prefix = (self._header[place] & 3) + 1 if is_prefixed else 0
        # Once settings arrive in a packet, only a keyframe that repeats them is a place to begin.
        self._header_is_stale = False

    def is_entry(self, packet: av.Packet) -> bool:
        """Whether decoding can begin at this packet. Refuses one that is malformed."""
        parameters = self._parameter_sets(packet) if self._codec in _PLACE_OF_PREFIX_SIZE else []
        is_news = packet.has_sidedata("new_extradata") or packet.has_sidedata("palette")
        if is_news or any(unit not in self._header for unit in parameters):
            self._header_is_stale = True
        return packet.is_keyframe and (len(parameters) >= 2 or not self._header_is_stale)

    def _parameter_sets(self, packet: av.Packet) -> list[bytes]:
        content = bytes(packet)
        found, end = [], 0
        while end + self._prefix < len(content):
            start = end + self._prefix
            length = int.from_bytes(content[end:start]) if self._prefix else len(content)
            if end and not length:
                break  # Some recorders pad packets with zeros.
            end = start + length
            if not length or end > len(content) or _has_hole(content, start, end):
                raise damaged(self._path, f"bad data near byte {packet.pos}")
            kind = content[start]
            if (kind & 31 in (7, 8)) if self._codec == "h264" else (kind >> 1 & 63 in (33, 34)):
                found.append(content[start:end])
        return found


def _has_hole(content: bytes, start: int, end: int) -> bool:
    """Zeros, as a failed copy leaves them. They are legal only at an end or before a start code."""
    hole = content.find(_HOLE, start, end)
    return hole >= 0 and content[hole:end].lstrip(b"\0")[:1] not in (b"", b"\1")
