"""Live sources: capture devices and network streams."""

import time
from collections.abc import Iterator
from contextlib import suppress

import av
from av.container import InputContainer

from endocore.errors import InputError
from endocore.video.container import CONTAINERS, displayed_size, video_stream
from endocore.video.frame import Frame, Orientation, check_picture_size

# The protocols that each kind of URL may use underneath. None may read a file.
_PROTOCOLS = {
    "http": "http,tcp",
    "https": "https,tls,tcp",
    "rtmp": "rtmp,tcp",
    "rtsp": "rtsp,rtp,udp,tcp",
    "tcp": "tcp",
    "udp": "udp",
}
_CAPTURE_DRIVERS = ("v4l2", "dshow", "avfoundation")
# FFmpeg otherwise buffers five seconds to study a stream.
_ANALYSIS_MICROSECONDS = "200000"


def open_stream(source: str, timeout_s: float = 5.0) -> Iterator[Frame]:
    """Yield frames from a URL, `/dev/video0`, `dshow:video=NAME` or `avfoundation:0`.

    This is the one reader that may open a connection, so `source` must come from the user and never
    from a file. `time_s` is the time of arrival since the first frame. Undecodable frames
    are dropped. Silence for `timeout_s` seconds raises InputError.
    """
    # A camera's URL often holds its password.
    scheme, _, rest = source.partition("://")
    name = f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}" if rest else source
    try:
        with _connect(source, name, timeout_s) as container:
            yield from _frames(container, name)
    except av.FFmpegError as error:
        cause = f"silent for {timeout_s:g} s" if isinstance(error, av.ExitError) else error.strerror
        raise InputError(
            f"{name}: no video arrives ({cause}). Check the address and that the source is on."
        ) from None


def _connect(source: str, name: str, timeout_s: float) -> InputContainer:
    if source.startswith("/dev/"):
        source = f"v4l2:{source}"
    scheme, _, device = source.partition(":")
    if scheme in _CAPTURE_DRIVERS and scheme in av.formats_available:
        return av.open(device, "r", scheme, timeout=timeout_s)
    if scheme not in _PROTOCOLS:
        raise InputError(
            f"{name}: not a capture device of this system or a stream. Give /dev/video0 (Linux), "
            f"dshow:video=NAME (Windows), avfoundation:0 (macOS) or a URL: {', '.join(_PROTOCOLS)}."
        )
    options = {
        "protocol_whitelist": _PROTOCOLS[scheme],
        "format_whitelist": f"{CONTAINERS},rtsp,mpjpeg",
        "analyzeduration": _ANALYSIS_MICROSECONDS,
        "tls_verify": "1",
    }
    return av.open(source, container_options=options, timeout=timeout_s, metadata_errors="replace")


def _frames(container: InputContainer, name: str) -> Iterator[Frame]:
    stream = video_stream(container, name)
    first: Frame | None = None
    for index, decoded in enumerate(_intact(container, stream)):
        if first is None:
            started = time.monotonic()
            first = Frame(0, 0.0, displayed_size(stream, decoded), decoded, Orientation.of(decoded))
            check_picture_size(first.size, name)
        yield Frame(index, time.monotonic() - started, first.size, decoded, first.orientation)


def _intact(container: InputContainer, stream: av.VideoStream) -> Iterator[av.VideoFrame]:
    for packet in container.demux(stream):
        # Joining a stream between keyframes, or a lost datagram, spoils only a moment of it.
        with suppress(av.InvalidDataError):
            yield from (frame for frame in stream.decode(packet) if not frame.is_corrupt)
