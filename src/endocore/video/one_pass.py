"""Decoding a stretch of video once, for a loop over its frames and a reader that looks around."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from endocore.video.base import Video
from endocore.video.frame import Frame

# More than a detector has in its lanes at once.
_HELD_BEHIND = 16
_MOST_AHEAD = 120


class OnePass(Video):
    """The same video. Frames near the one that `play` last gave come without decoding again."""

    def __init__(self, video: Video, part: range) -> None:
        self.path, self.crop, self.still = video.path, video.crop, video.still
        self.size, self.stored_size = video.size, video.stored_size
        self._video, self._part, self._played = video, part, part.start
        self._decoder = video.frames_at(part)
        self._held: deque[Frame] = deque()

    @property
    def fps(self) -> float | None:
        return self._video.fps

    def frame_count(self) -> int:
        return self._video.frame_count()

    def frame_edges(self) -> np.ndarray:
        return self._video.frame_edges()

    def fingerprint(self) -> str:
        return self._video.fingerprint()

    def local_key(self) -> str:
        return self._video.local_key()

    def overview(self, count: int) -> Iterator[Frame]:
        return self._video.overview(count)

    def _frame(self, index: int) -> Frame:
        while not self._held or self._held[-1].index < index:
            self._held.append(next(self._decoder))
        return self._held[index - self._held[0].index]

    def play(self) -> Iterator[Frame]:
        for index in self._part:
            frame, self._played = self._frame(index), index
            if index - self._held[0].index > _HELD_BEHIND:
                self._held.popleft()
            yield frame
        next(self._decoder, None)  # lets it check the file's end, and close it

    def _read(self, indices: np.ndarray) -> Iterator[Frame]:
        early = int(np.searchsorted(indices, self._part.start))
        yield from self._video.frames_at(indices[:early])
        for place, index in enumerate(indices[early:].tolist(), early):
            if index not in self._part or not -_HELD_BEHIND <= index - self._played <= _MOST_AHEAD:
                yield from self._video.frames_at(indices[place:])
                return
            yield self._frame(index)
