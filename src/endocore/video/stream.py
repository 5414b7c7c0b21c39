"""Live sources: capture devices and network streams."""

import time
from collections.abc import Iterator
from contextlib import suppress

import av
from av.container import Flags, InputContainer

from endocore.errors import InputError
from endocore.video.files.container import CONTAINERS, displayed_size, packets_of, video_stream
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
# Each driver's options, tried in turn. AVFoundation opens a device only at a rate that it offers,
# and asks for 29.97 by default. DirectShow's default buffer is smaller than one raw HD frame.
_CAPTURE_DRIVERS: dict[str, list[dict[str, str]]] = {
    "v4l2": [{}],
    "dshow": [{"rtbufsize": "32M"}],
    "avfoundation": [
        {"framerate": rate} for rate in ("30", "30000/1001", "25", "60", "60000/1001", "50")
    ],
}
_POLL_S = 0.002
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
            yield from _frames(container, name, timeout_s)
    except av.FFmpegError as error:
        is_silence = isinstance(error, av.ExitError | BlockingIOError)
        cause = f"silent for {timeout_s:g} s" if is_silence else error.strerror
        raise InputError(
            f"{name}: no video arrives ({cause}). Check the address and that the source is on."
        ) from None


def _connect(source: str, name: str, timeout_s: float) -> InputContainer:
    if source.startswith("/dev/"):
        source = f"v4l2:{source}"
    scheme, _, device = source.partition(":")
    # Linux's driver is listed as "video4linux2,v4l2".
    if scheme in _CAPTURE_DRIVERS and scheme in ",".join(av.formats_available).split(","):
        return _open_device(scheme, device, timeout_s)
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
        "overrun_nonfatal": "1",  # A full UDP buffer would otherwise end the stream.
    }
    return av.open(source, container_options=options, timeout=timeout_s, metadata_errors="replace")


def _open_device(driver: str, device: str, timeout_s: float) -> InputContainer:
    for options in _CAPTURE_DRIVERS[driver]:
        options = options | {"analyzeduration": _ANALYSIS_MICROSECONDS}
        try:
            container = av.open(device, "r", driver, container_options=options, timeout=timeout_s)
        except av.FFmpegError as error:
            refusal = error
        else:
            # DirectShow heeds no timeout while it waits for a frame.
            container.flags |= Flags.non_block.value  # type: ignore[operator]
            return container
    raise refusal


def _frames(container: InputContainer, name: str, timeout_s: float) -> Iterator[Frame]:
    stream = video_stream(container, name)
    first: Frame | None = None
    for index, decoded in enumerate(_intact(container, stream, timeout_s)):
        if first is None:
            started = time.monotonic()
            first = Frame(0, 0.0, displayed_size(stream, decoded), decoded, Orientation.of(decoded))
            check_picture_size(first.size, name)
        yield Frame(index, time.monotonic() - started, first.size, decoded, first.orientation)


def _intact(
    container: InputContainer, stream: av.VideoStream, timeout_s: float
) -> Iterator[av.VideoFrame]:
    heard = time.monotonic()
    while True:
        try:
            for packet in packets_of(container, stream):
                # Joining between keyframes, or a lost datagram, spoils only a moment of a stream.
                with suppress(av.FFmpegError):
                    yield from (frame for frame in stream.decode(packet) if not frame.is_corrupt)
                heard = time.monotonic()
            return
        except BlockingIOError:  # A device has no frame yet.
            if time.monotonic() - heard > timeout_s:
                raise
            time.sleep(_POLL_S)
