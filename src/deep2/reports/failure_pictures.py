"""Pictures of failures, with the truth and a detector's boxes drawn in."""

from collections.abc import Callable, Sequence
from itertools import chain, islice, zip_longest
from typing import NamedTuple

import cv2
import numpy as np

from deep2.data import Dataset
from deep2.data.scattered_frames import Place, affordable_frames, look_at
from deep2.geometry import area
from deep2.metrics.counting.events import Events
from deep2.metrics.failures.scenes import Scene, scene_at
from endocore.errors import InputError
from endocore.image.drawing import with_boxes
from endocore.image.view import View, view_of
from endocore.report import picture_uri
from endocore.video import Frame, Video

SIDE = 512
BLUE = (0, 170, 255)
HIDDEN = "This frame is hidden: it is not clear that it was filmed inside the body."
UNREADABLE = "This frame could not be read."
OUTSIDE = "A box lies outside the endoscope's picture."


class Subject(NamedTuple):
    """A frame to show, and the polyp in it that is meant, if any."""

    video_id: str
    frame: int
    polyp_id: str | None = None


class Picture(NamedTuple):
    """Without a `uri`, the `remark` says why."""

    uri: str = ""
    size: tuple[int, int] = (0, 0)
    remark: str = ""


def check_limit(pictures: int | None) -> None:
    if pictures is not None and pictures < 0:
        raise InputError(f"A report cannot show {pictures} pictures. Give --pictures 0 or more.")


def _drawn(view: View, pixels: np.ndarray, scene: Scene, polyp_id: str | None) -> Picture:
    true, found = view.on_picture(scene.true), view.on_picture(scene.found)
    pixels = pixels.copy()
    for owner, (x1, y1, x2, y2) in zip(
        scene.polyp_ids, true.round().astype(int).tolist(), strict=True
    ):
        cv2.rectangle(pixels, (x1, y1), (x2, y2), BLUE, 3 if polyp_id in (None, owner) else 1)
    labels = [
        f"{score:.3g}" + ("" if raised else " too low")
        for score, raised in zip(scene.scores, scene.raised, strict=True)
    ]
    uri = picture_uri(with_boxes(pixels, found, labels), SIDE)
    return Picture(uri, view.size, "" if area(np.vstack([true, found])).all() else OUTSIDE)


def _chosen(dataset: Dataset, lists: Sequence[Sequence[Subject]], limit: int) -> set[Subject]:
    """The lists take turns, so each has pictures of its worst."""
    filmed = set(filter(dataset.has_pictures, {one.video_id for one in chain(*lists)}))
    turns = zip_longest(*([one for one in some if one.video_id in filmed] for some in lists))
    return set(islice(filter(None, chain.from_iterable(turns)), limit))


def draw_failures(
    detectors: Sequence[Events], lists: Sequence[Sequence[Subject]], limit: int | None
) -> dict[Subject, list[Picture]]:
    """A picture for each detector, of as many subjects as `limit` pictures allow."""
    dataset = detectors[0].timeline.dataset
    limit = affordable_frames(dataset) if limit is None else limit
    wanted: dict[Place, list[Subject]] = {}
    for subject in _chosen(dataset, lists, limit // len(detectors)):
        wanted.setdefault(subject[:2], []).append(subject)
    scenes = {place: [scene_at(events, *place) for events in detectors] for place in wanted}

    def painter(video_id: str, video: Video) -> Callable[[Frame], dict[Subject, list[Picture]]]:
        view = view_of(video, SIDE)

        def paint(frame: Frame) -> dict[Subject, list[Picture]]:
            place = video_id, frame.index
            if not view.shows(frame):
                return dict.fromkeys(wanted[place], [Picture(remark=HIDDEN)] * len(detectors))
            pixels = view.picture(frame)
            return {
                subject: [_drawn(view, pixels, scene, subject.polyp_id) for scene in scenes[place]]
                for subject in wanted[place]
            }

        return paint

    pictures = dict.fromkeys(chain(*wanted.values()), [Picture(remark=UNREADABLE)] * len(detectors))
    for painted in look_at(dataset, wanted, painter, "Drawing failures").values():
        pictures |= painted
    return pictures
