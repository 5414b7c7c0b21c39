"""The pictures that a video's report shows, taken from the frames that scoring decodes anyway."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import pandas as pd

from endocore.image.covering.references import NEAR_EACH_SIDE, NEAR_EVERY_S, Past
from endocore.image.view import View, view_of
from endocore.report import picture_uri
from endocore.video import Frame
from ucmayo.data.recordings import Part

PICTURE = "picture"
EVERY_S = 5
MOST_PICTURES = 240
_SIDE = 256


class Footage:
    """One procedure's pictures as data URIs. Only `view_of` makes them, of informative frames.

    Rejected frames include the room and the people in it.
    """

    def __init__(self, parts: Sequence[Part]) -> None:
        self.parts = parts
        self._views: dict[int, View] = {}
        self._taken: dict[tuple[int, int], str] = {}

    def _view(self, number: int) -> View:
        if number not in self._views:
            self._views = {number: view_of(self.parts[number].video, _SIDE)}
        return self._views[number]

    def _take(self, number: int, frame: Frame, view: View) -> None:
        if view.shows(frame):
            self._taken[number, frame.index] = picture_uri(view.picture(frame))

    def _watcher(self, number: int) -> Callable[[Iterator[Frame]], Iterator[Frame]]:
        def watching(frames: Iterator[Frame]) -> Iterator[Frame]:
            length_s = sum(part.video.frame_edges()[-1] for part in self.parts)
            every_s, due_s = max(EVERY_S, length_s / MOST_PICTURES), 0.0
            view = self._view(number)
            # The sampled frames on both sides stand in for those that the view would decode.
            held: deque[Frame] = deque(maxlen=2 * NEAR_EACH_SIDE + 1)
            for frame in frames:
                yield frame
                if held and frame.time_s - held[-1].time_s < NEAR_EVERY_S:
                    continue
                held.append(frame)
                if len(held) == held.maxlen and (middle := held[NEAR_EACH_SIDE]).time_s >= due_s:
                    due_s = middle.time_s + every_s - NEAR_EVERY_S
                    around = Past(tuple(held), view.references.far)
                    self._take(number, middle, replace(view, references=around))

        return watching

    def _column(self, frames: pd.DataFrame) -> pd.Series:
        places = zip(frames["part"], frames["frame"], strict=True)
        pictures = pd.Series([self._taken.get(place, "") for place in places], frames.index)
        return pictures.where(frames["informative"], "")

    def during(self, grade: Callable[[Sequence[Part]], pd.DataFrame]) -> pd.DataFrame:
        """The frame table that `grade` makes of the parts, with a column of pictures."""
        frames = grade([replace(p, watch=self._watcher(n)) for n, p in enumerate(self.parts)])
        return frames.assign(**{PICTURE: self._column(frames)})

    def of(self, rows: pd.DataFrame) -> pd.Series:
        """Pictures of further rows, which are decoded again. "" where nothing may be shown."""
        for number, indices in rows.groupby("part")["frame"]:
            view = self._view(number)
            for frame in self.parts[number].video.frames_at(sorted(set(indices))):
                self._take(number, frame, view)
        return self._column(rows)
