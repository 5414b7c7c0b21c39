"""Opening a video file so that FFmpeg reads that file and nothing else."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain, dropwhile
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer
from av.stream import Disposition

from endocore.errors import InputError
from endocore.video.files.dicom_layout import is_dicom, open_video_bytes
from endocore.video.frame import MAX_PIXELS, Orientation, check_picture_size

VIDEO_SUFFIXES = frozenset(
    {".asf", ".avi", ".dv", ".flv", ".m2ts", ".m2v", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg"}
    | {".mpg", ".mts", ".mxf", ".ts", ".vob", ".webm", ".wmv", ".dcm", ".dicom"}
)
# Containers that hold their own pictures. Playlists and scripts, which name others, are left out.
CONTAINERS = "mov,matroska,avi,mpegts,mpeg,mpegvideo,asf,flv,mxf,dv,ogg,nut,yuv4mpegpipe"
# These have no timestamps, so they are read only inside DICOM, which states their rate.
BARE_STREAMS = ("h264", "hevc")
_PIXELS_WORTH_THREADS = 640 * 360


def damaged(path: Path, cause: object) -> InputError:
    return InputError(
        f"{path}: the video is truncated or damaged ({cause}). Copy it again from its source, or "
        "save what is left as a new video with `ffmpeg -i OLD NEW.mp4`. Frame numbers may shift."
    )


@contextmanager
def open_container(
    path: Path, threads: bool = True
) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """Yield the container and its video stream, with FFmpeg's errors turned into InputError."""
    with ExitStack() as stack:
        source: str | BinaryIO = f"file:{path}"
        formats = CONTAINERS
        if is_dicom(path):
            source = stack.enter_context(open_video_bytes(path))
            formats = ",".join([CONTAINERS, *BARE_STREAMS])
        try:
            container = av.open(
                source,
                "r",
                container_options={"format_whitelist": formats, "protocol_whitelist": "file"},
                options={"max_pixels": str(MAX_PIXELS)},
                metadata_errors="replace",
            )
        except av.FFmpegError as error:
            raise InputError(
                f"{path}: cannot be read as a video ({error.strerror}). It may be truncated, or a "
                "playlist or other kind of file. Give a whole MP4, MOV, MKV, AVI, MPEG, WMV or "
                "DICOM file."
            ) from error
        stack.enter_context(container)
        stream = video_stream(container, path)
        pixels = stream.width * stream.height
        if threads and pixels > _PIXELS_WORTH_THREADS:
            stream.codec_context.thread_type = "AUTO"
        else:
            stream.codec_context.thread_count = 1
        try:
            yield container, stream
        except av.FFmpegError as error:
            # FFmpeg reports a size that it rejected as no size at all.
            no_size = f"its size is missing or past the limit of {MAX_PIXELS:,} pixels"
            raise damaged(path, error.strerror if pixels else no_size) from error


def video_stream(container: InputContainer, source: object) -> av.VideoStream:
    """The largest moving picture, which passes over cover art and preview tracks."""
    streams = [
        stream
        for stream in container.streams.video
        if stream.codec_context and not stream.disposition & Disposition.attached_pic
    ]
    if not streams:
        raise InputError(f"{source}: holds no video that can be decoded. Convert it to H.264 MP4.")
    stream = max(streams, key=lambda stream: stream.width * stream.height)
    check_picture_size((stream.width, stream.height), source)
    # H.264 marks the frames that it patches up. If strict, it would also refuse recorders' harmless
    # side messages, whereas other decoders hide damage unless they are strict.
    strictness = "0" if stream.codec_context.name == "h264" else "explode+crccheck"
    stream.codec_context.options = {"max_pixels": str(MAX_PIXELS), "err_detect": strictness}
    return stream


def displayed_size(stream: av.VideoStream, first: av.VideoFrame) -> tuple[int, int]:
    """Non-square pixels stretch the stored width; then the picture is turned."""
    width = max(1, round(first.width * (stream.sample_aspect_ratio or 1)))
    return (first.height, width) if Orientation.of(first).transposed else (width, first.height)


def packets_of(container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
    # After the last packet, PyAV may trip over a stream that first appeared midway.
    with suppress(IndexError):
        yield from container.demux(stream)


def numbered_packets(
    container: InputContainer, stream: av.VideoStream, first: int = 0, position: int | None = None
) -> Iterator[tuple[int, av.Packet]]:
    """Packets from the first keyframe on, or from a byte position on, counted from `first`."""

    def is_before(packet: av.Packet) -> bool:
        return not packet.is_keyframe if position is None else packet.pos != position

    filled = (packet for packet in packets_of(container, stream) if packet.size)
    return enumerate(dropwhile(is_before, filled), first)


def decode(
    path: Path, stream: av.VideoStream, packets: Iterable[tuple[int, av.Packet]]
) -> Iterator[av.VideoFrame]:
    """Decode packets to the last frame. A frame's `pts` is its packet's number, not a time."""
    codec = stream.codec_context
    for number, packet in chain(packets, [(0, None)]):
        if packet is not None:
            packet.pts = number
        for frame in codec.decode(packet):
            if frame.is_corrupt or frame.pts is None:
                raise damaged(path, f"decoding fails near frame {frame.pts}")
            yield frame
    codec.flush_buffers()
