"""The other frames of a recording that a frame is compared with."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from endocore.video import Frame, Video

NEAR_EVERY_S = 0.25
NEAR_EACH_SIDE = 2
FAR_FRAMES = 12
_USUAL_FPS = 25
_HELD = 2 * NEAR_EACH_SIDE + 3


@dataclass(frozen=True)
class Past:
    """For a source that cannot be read ahead."""

    latest: tuple[Frame, ...] = ()
    far: tuple[Frame, ...] = ()

    def near(self, frame: Frame) -> list[Frame]:
        return [other for other in self.latest if other is not frame]

    def brackets(self, frame: Frame) -> list[Frame]:
        return [frame]


class Neighbours:
    """Reads ahead in a video. A frame has the same references in whatever order it is asked for."""

    def __init__(self, video: Video) -> None:
        self.far = tuple(video.overview(FAR_FRAMES))
        self._video = video
        count = video.frame_count()
        step = min((video.fps or _USUAL_FPS) * NEAR_EVERY_S, count / FAR_FRAMES)
        self._grid = np.union1d(np.arange(0, count, max(1, int(step))), [count - 1])
        self._held: dict[int, Frame] = {}
        self._reader: Iterator[tuple[int, Frame]] = iter(())

    def _around(self, frame: Frame, each_side: int) -> list[Frame]:
        before, after = np.searchsorted(self._grid, [frame.index, frame.index + 1]).tolist()
        # At either end of the video, all come from one side.
        count = min(after - before + 2 * each_side, len(self._grid))
        start = min(max(0, before - each_side), len(self._grid) - count)
        if start not in self._held:
            self._held = {}
            self._reader = enumerate(self._video.frames_at(self._grid[start:]), start)
        while start + count - 1 not in self._held:
            place, self._held[place] = next(self._reader)
            self._held.pop(place - _HELD, None)
        return [self._held[place] for place in range(start, start + count)]

    def near(self, frame: Frame) -> list[Frame]:
        """The frames of a grid in time that lie in the second around this one."""
        return [
            other for other in self._around(frame, NEAR_EACH_SIDE) if other.index != frame.index
        ]

    def brackets(self, frame: Frame) -> list[Frame]:
        """The grid's frames before and after this one, or the one that it is."""
        held = self._around(frame, NEAR_EACH_SIDE + 1)
        before = [other for other in held if other.index <= frame.index]
        return before[-1:] if before[-1].index == frame.index else [before[-1], held[len(before)]]
