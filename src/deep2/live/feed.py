"""A source's newest frame, read on a thread of its own so that nothing ever queues."""

import logging
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from threading import Condition, Event
from typing import Generic, TypeVar

from endocore.errors import InputError
from endocore.video import Frame, Video, open_stream, open_video

logger = logging.getLogger(__name__)

ValueT = TypeVar("ValueT")

RECONNECT_S = 1.0


class Newest(Generic[ValueT]):
    """Holds one value. A reader that is too slow misses values, and so never falls behind."""

    def __init__(self) -> None:
        self._changed = Condition()
        self._value: ValueT | None = None
        self.number = 0

    def put(self, value: ValueT) -> None:
        with self._changed:
            self._value, self.number = value, self.number + 1
            self._changed.notify_all()

    def after(self, number: int, timeout_s: float) -> tuple[int, ValueT | None]:
        """Wait for a value later than the `number`th. Return its number, or `number` and None."""
        with self._changed:
            fresh = self._changed.wait_for(lambda: self.number > number, timeout_s)
            return (self.number, self._value) if fresh else (number, None)


@dataclass(frozen=True)
class Arrival:
    """`clock` is when the frame arrived, or for a file when it was due, by `time.monotonic`."""

    frame: Frame
    clock: float


def open_file(source: str) -> Video | None:
    """The recording that `source` names, or None for a device or stream."""
    path = Path(source)
    if not (path.is_file() or path.is_dir()) and re.match(r"/dev/|\w{2,}:", source):
        return None
    video = open_video(path)
    if not video.fps:
        raise InputError(f"{source}: has no frame rate to be played at. Give a video file.")
    return video


def play(video: Video, loop: bool, stop: Event) -> Iterator[Arrival]:
    while not stop.is_set():
        started = None
        for frame in video.frames():
            started = started or time.monotonic()
            due = started + frame.time_s
            if stop.wait(max(0, due - time.monotonic())):
                return
            yield Arrival(frame, due)
        if not loop:
            return


def receive(source: str, stop: Event) -> Iterator[Arrival]:
    """A source that has worked once is tried again whenever it fails, as when a cable slips."""
    has_worked = False
    while not stop.is_set():
        try:
            for frame in open_stream(source):
                has_worked = True
                yield Arrival(frame, time.monotonic())
                if stop.is_set():
                    return
        except InputError as error:
            if not has_worked:
                raise
            logger.debug("%s", error)
        stop.wait(RECONNECT_S)
