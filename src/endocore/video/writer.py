"""Writing H.264 MP4 files that browsers play and that carry nothing from their source."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import OutputContainer

from endocore.io.files import atomic_path

# Whole ticks a frame at 24, 25, 30, 50 and 60 frames a second, and at their 1000/1001 kin.
_TICKS_PER_SECOND = 120_000
_WAITING_FRAMES = 4
_SMPTE170M = 6
_LIMITED_RANGE = 1
QUICKEST = "ultrafast"
# With these, its files are a fifth smaller and show no blocks.
_TUNING = {QUICKEST: "cabac=1:deblock=0,0"}


class VideoWriter:
    def __init__(
        self,
        container: OutputContainer,
        fps: float,
        size: tuple[int, int],
        options: dict[str, str],
        encoder: Executor,
    ) -> None:
        self._container = container
        self._encoder, self._encoding = encoder, deque[Future[None]]()
        self._is_quickest = options["preset"] == QUICKEST
        self._fps = fps
        self._size = size
        self._count = 0
        self._last_tick = -1
        rate = Fraction(fps).limit_denominator(1001)
        self._stream = container.add_stream("libx264", rate, options)
        self._stream.width, self._stream.height = (side + side % 2 for side in size)
        self._stream.pix_fmt = "yuv420p"
        codec = self._stream.codec_context
        codec.time_base = self._stream.time_base = Fraction(1, _TICKS_PER_SECOND)
        codec.colorspace, codec.color_range = _SMPTE170M, _LIMITED_RANGE
        # The encoder's output depends on its thread count, and the same input must give one file.
        codec.thread_count = 1

    def write(self, image: np.ndarray, time_s: float | None = None) -> None:
        """Add an RGB uint8 picture, shown at `time_s` or else at the steady frame rate."""
        width, height = self._size
        if image.shape != (height, width, 3) or image.dtype != np.uint8:
            raise ValueError(f"expected RGB uint8 of {width}x{height}, got shape {image.shape}")
        even = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        layout = "rgb24"
        if self._is_quickest:  # OpenCV picks colour samples; FFmpeg filters them, at 4x the cost
            even, layout = cv2.cvtColor(even, cv2.COLOR_RGB2YUV_I420), "yuv420p"
        frame = av.VideoFrame.from_ndarray(np.asarray(even, np.uint8), format=layout)
        seconds = self._count / self._fps if time_s is None else time_s
        frame.pts = self._last_tick = max(round(seconds * _TICKS_PER_SECOND), self._last_tick + 1)
        frame.time_base = Fraction(1, _TICKS_PER_SECOND)
        self._count += 1
        self._encoding.append(self._encoder.submit(self._encode, frame))
        if len(self._encoding) > _WAITING_FRAMES:
            self._encoding.popleft().result()

    def _finish(self) -> None:
        if not self._count:
            raise ValueError("a video needs at least one frame")
        for encoding in self._encoding:
            encoding.result()
        self._encode(None)

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = round(_TICKS_PER_SECOND / self._fps)
            self._container.mux(packet)


@contextmanager
def write_video(
    path: str | Path, fps: float, size: tuple[int, int], crf: int = 20, preset: str = "veryfast"
) -> Iterator[VideoWriter]:
    """Write an MP4 of (width, height) that appears under its name only once it is whole.

    An odd width or height gains one repeated column or row, since browsers need even ones.
    """
    options = {"crf": str(crf), "preset": preset, "g": str(max(1, round(2 * fps)))}
    # With its macroblock tree, x264 gives different bytes from run to run on some processors.
    options |= {"mbtree": "0", "x264-params": _TUNING.get(preset, "")}
    with (
        atomic_path(Path(path)) as partial,
        av.open(f"file:{partial}", "w", "mp4", container_options={"movflags": "faststart"}) as file,
        ThreadPoolExecutor(1) as encoder,
    ):
        writer = VideoWriter(file, fps, size, options, encoder)
        yield writer
        writer._finish()
