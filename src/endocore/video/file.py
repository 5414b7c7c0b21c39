"""Reading video files."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from endocore.files import key_of
from endocore.video.base import Video
from endocore.video.container import damaged, displayed_size, open_container
from endocore.video.frame import Frame, Orientation, check_picture_size
from endocore.video.stills import file_stamp
from endocore.video.timeline import Timeline, scan


class VideoFile(Video):
    def __init__(self, path: Path) -> None:
        self.path = path
        with open_container(path) as (container, stream):
            first = next(container.decode(stream), None)
            if first is None:
                raise damaged(path, "it has no frames")
            self.size = displayed_size(stream, first)
            self._orientation = Orientation.of(first)
        check_picture_size(self.size, path)

    @cached_property
    def _timeline(self) -> Timeline:
        return scan(self.path)

    @property
    def fps(self) -> float:
        return round(self.frame_count() / float(self._timeline.edges[-1]), 6)

    def frame_count(self) -> int:
        return len(self._timeline.packet_of_frame)

    def frame_edges(self) -> np.ndarray:
        return self._timeline.edges.copy()

    def fingerprint(self) -> str:
        return key_of(file_stamp(self.path))

    def _read(self, indices: np.ndarray) -> Iterator[Frame]:
        wanted = set(indices.tolist())
        with open_container(self.path) as (container, stream):
            for index, decoded in enumerate(container.decode(stream)):
                if index in wanted:
                    time_s = float(self._timeline.edges[index])
                    yield Frame(index, time_s, self.size, decoded, self._orientation)
                    wanted.remove(index)
                if not wanted:
                    return
