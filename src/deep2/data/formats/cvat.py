"""CVAT's XML, for video or for images. Give a file, a zip file, or a folder of them.

Videos are looked for by name, beside the export and one folder further in. Without them, give
`--fps`. Subsets become splits.

- A polyp is a `polyp_id` attribute, else a group within one job, else a track. Single shapes last
  one frame and are linked.
- A track that ends with its job is joined to one of its label that starts the next job in the same
  place (IoU 0.3).
- `outside` ends a stretch and is no box. A file of keyframes only is interpolated, and its open
  tracks run to the last frame.
- Deleted frames are ignored, but the export for video shows a deletion only inside a track.
- With a frame step, skipped frames are interpolated within a track and ignored elsewhere.
- Lines and points are refused under a polyp's label, and left out under another.
"""

import zipfile
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, zip_longest
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from deep2.data.reading.draft import MAX_LISTED_FRAMES, Collector, Draft
from deep2.data.reading.folders import files_in, folders_under, still_names, video_beside
from deep2.data.reading.shapes import Corners, around, around_ellipse, from_corner, turned
from deep2.data.reading.text_files import head_of, reading
from deep2.geometry import iou
from endocore.errors import InputError
from endocore.io.xml import read_xml, read_zipped_xml, text_of
from endocore.patients import split_in
from endocore.video import VIDEO_SUFFIXES, open_video

AREAS = ("box", "polygon", "ellipse", "mask")

_SAME_PLACE_IOU = 0.3


_MEMBER = "annotations.xml"
_IDENTITY_RULE = (
    "Boxes show the same polyp if they have the same `polyp_id` attribute. Without one, each group "
    "is a polyp, and otherwise each track of more than one frame."
)


def corners_of(shape: Element) -> Corners:
    def numbers(*names: str) -> list[float]:
        return [float(shape.attrib[name]) for name in names]

    degrees = float(shape.get("rotation", 0))
    if shape.tag == "polygon":
        return around(np.array([p.split(",") for p in shape.attrib["points"].split(";")], float))
    if shape.tag == "mask":
        return from_corner(*numbers("left", "top", "width", "height"))
    if shape.tag == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        return around_ellipse(x, y, across, down, degrees)
    x1, y1, x2, y2 = numbers("xtl", "ytl", "xbr", "ybr")
    return turned((x1, y1, x2, y2), degrees, ((x1 + x2) / 2, (y1 + y2) / 2))


def stated_identity(thing: Element) -> str:
    return text_of(thing, ".//attribute[@name='polyp_id']")


@dataclass
class CvatTrack:
    """One polyp's boxes in a CVAT file.

    `deleted` are frames that were taken out of the task while the track was in view.
    """

    label: str
    polyp_id: str = ""
    stated: bool = False
    boxes: dict[int, np.ndarray] = field(default_factory=dict)
    deleted: set[int] = field(default_factory=set)


@dataclass(frozen=True)
class TaskFrames:
    """A task's frames, and those of each of its jobs, as its video numbers them.

    `offset` is what a project adds to them. In a `complete` export, CVAT has filled in the boxes
    between keyframes itself.
    """

    shown: range
    jobs: Sequence[range] = ()
    offset: int = 0
    complete: bool = False

    def identity(self, thing: Element, frame: int) -> str:
        """Each job numbers its groups from 1."""
        if (stated := stated_identity(thing)) or (group := thing.get("group_id", "0")) == "0":
            return stated
        job = bisect_right([job.start for job in self.jobs], frame)
        return f"group{group}" + (f"-job{job}" if job > 1 else "")

    def _stays(self, shape: Element, frame: int) -> bool:
        """Whether a track's only shape lasts. CVAT leaves out the end marker of a single shape
        if its number, with the project's offset, is near or past the task's last."""
        unmarked = frame + self.offset + self.shown.step >= self.shown[-1]
        return not (self.complete or (unmarked and shape.get("keyframe") == "1"))

    def track(self, element: Element) -> CvatTrack:
        """Read a track.

        `outside` ends a stretch and is no box. Without that marker, a track runs to the end.
        """
        track, step = CvatTrack(element.attrib["label"]), self.shown.step
        shapes = sorted(
            ((int(s.attrib["frame"]) - self.offset, s) for s in element if "frame" in s.attrib),
            key=lambda pair: pair[0],
        )
        for (frame, shape), following in zip_longest(shapes, shapes[1:]):
            if shape.get("outside") == "1":
                continue
            if frame not in self.shown:
                raise ValueError(f"track {element.get('id')} has a box outside its task's frames")
            end, target = following or (self.shown.stop, shape)
            if len(shapes) == 1 and not self._stays(shape, frame):
                end = frame + step
            track.boxes[frame] = here = np.array(corners_of(shape))
            between = range(frame + step, min(end, self.shown.stop), step)
            if self.complete:
                track.deleted.update(between)
            elif between:
                speed = (np.array(corners_of(target)) - here) / (end - frame)
                track.boxes |= {later: here + speed * (later - frame) for later in between}
        # CVAT exports each box that was drawn alone as a track of its own.
        numbered = element.attrib["id"] if len(track.boxes) > 1 else ""
        track.polyp_id = self.identity(element, min(track.boxes, default=0)) or numbered
        track.stated = bool(stated_identity(element))
        return track

    def join_at_jobs(self, tracks: Iterable[CvatTrack]) -> int:
        """Join tracks that go on in the next job, and count the joins.

        CVAT ends each with its job.
        """
        tracks, joined = [track for track in tracks if track.boxes], 0
        for job, following in pairwise(self.jobs):
            ending = [track for track in tracks if job and max(track.boxes) == job[-1]]
            starts = range(following.start, job.start + len(job) * job.step + 1)
            starting = [track for track in tracks if min(track.boxes) in starts]
            pairs = [
                (_overlap(first, second), a, b)
                for a, first in enumerate(ending)
                for b, second in enumerate(starting)
                if first.label == second.label
                and min(first.boxes) < min(second.boxes) + (len(second.boxes) > 1)
                and first.polyp_id != second.polyp_id
                and not (first.stated and second.stated)
            ]
            left, right = set(), set()
            for overlap, a, b in sorted(pairs, reverse=True):
                if overlap >= _SAME_PLACE_IOU and a not in left and b not in right:
                    left.add(a)
                    right.add(b)
                    _join(ending[a], starting[b], tracks)
            tracks, joined = [track for track in tracks if track.boxes], joined + len(left)
        return joined


def _overlap(first: CvatTrack, second: CvatTrack) -> float:
    start = min(second.boxes)
    return float(iou(first.boxes.get(start, first.boxes[max(first.boxes)]), second.boxes[start]))


def _join(first: CvatTrack, second: CvatTrack, tracks: Sequence[CvatTrack]) -> None:
    """Give two jobs' tracks of one polyp the same id.

    Where jobs overlap, the first one's boxes stand.
    """
    kept, lost = (second, first) if second.stated or not first.polyp_id else (first, second)
    old = lost.polyp_id
    for track in tracks:
        if track is lost or (old and track.polyp_id == old):
            track.polyp_id, track.stated = kept.polyp_id, kept.stated
    second.boxes = {frame: box for frame, box in second.boxes.items() if frame not in first.boxes}


def _is_export(file: Path) -> bool:
    if not zipfile.is_zipfile(file):
        return "<annotations>" in head_of(file)
    with zipfile.ZipFile(file) as archive:
        return _MEMBER in archive.namelist()


def _exports(path: Path) -> list[Path]:
    """The annotation files at `path`, or else the archives, which may only repeat them."""
    if path.is_file():
        return [path] if _is_export(path) else []
    inner = [folder / _MEMBER for folder in folders_under(path, 1)[1:]]
    unpacked = [file for file in files_in(path, [".xml"]) + inner if file.is_file()]
    return list(filter(_is_export, unpacked)) or list(filter(_is_export, files_in(path, [".zip"])))


def recognises(path: Path) -> bool:
    return bool(_exports(path))


def _areas(found: Collector, file: Path, thing: Element) -> list[Element]:
    """A track's or picture's shapes, without lines and points."""
    for shape in thing:
        if shape.tag not in (*AREAS, "tag", "attribute"):
            label = shape.get("label") or thing.attrib["label"]
            found.unusable[label] = (
                f"{file}: `{label}` is drawn as a `{shape.tag}`, which marks no area. Draw a box, "
                "polygon, ellipse or mask, or name the polyps' labels with --label."
            )
    return [shape for shape in thing if shape.tag in AREAS]


def _shown_frames(task: Element) -> range:
    step = int(text_of(task, "frame_filter", "step=1").removeprefix("step="))
    start = int(text_of(task, "start_frame", "0"))
    stop = int(text_of(task, "stop_frame") or start + step * (int(text_of(task, "size")) - 1))
    if not 0 <= start <= stop < MAX_LISTED_FRAMES:
        raise ValueError(f"a task has frames {start} to {stop}; the limit is {MAX_LISTED_FRAMES:,}")
    return range(start, stop + 1, step)


def _jobs(task: Element, shown: range) -> list[range]:
    """The frames of each job of a task. Its segments count among the frames that are `shown`."""
    return [
        shown[int(text_of(segment, "start")) : int(text_of(segment, "stop")) + 1]
        for segment in task.findall("segments/segment")
        if task.tag == "task"
    ]


def _add_video(found: Collector, file: Path, meta: Element, task: Element) -> tuple[str, int]:
    folder = file.resolve().parent.name if file.name == _MEMBER else file.stem
    source, title = (
        text_of(task, "source") or text_of(meta, "source"),
        text_of(task, "name", folder),
    )
    name = Path(source or title).stem if source or Path(title).suffix in VIDEO_SUFFIXES else title
    video = video_beside(file, source or title, title) or video_beside(
        found.source, source or title
    )
    frames = _shown_frames(task).stop
    if video and (length := open_video(video).frame_count()) > frames:
        found.notes.append(
            f"`{name}` has {length} frames; those after CVAT's {frames} are ignored."
        )
        frames = length
    dumped = files_in(file.parent / "images") if file.name == _MEMBER else []
    holder = task if task.find("original_size") is not None else meta
    size = {
        side: int(text_of(holder, f"original_size/{side}", "0")) for side in ("width", "height")
    }
    pictures = video or (dumped if len(dumped) == frames else None)
    found.video(name, pictures, frames=frames, split=split_in(text_of(task, "subset")), **size)
    return name, frames


def _add_frames(
    found: Collector, file: Path, name: str, timeline: TaskFrames, images: list[Element]
) -> set[int]:
    """Returns the annotated frames. Empty ones are listed too, but deleted ones are not."""
    listed = {int(image.attrib["id"]) - timeline.offset: image for image in images}
    for frame, image in listed.items():
        for shape in _areas(found, file, image):
            polyp_id = timeline.identity(shape, frame)
            found.box(name, frame, corners_of(shape), polyp_id, shape.attrib["label"])
    return set(listed)


def _add_tracks(
    found: Collector, file: Path, name: str, timeline: TaskFrames, elements: list[Element]
) -> set[int]:
    """Returns the annotated frames."""
    tracks, step, count = [], timeline.shown.step, 0
    for element in (element for element in elements if _areas(found, file, element)):
        tracks.append(timeline.track(element))
        found.check_room(count := count + len(tracks[-1].boxes) + len(tracks[-1].deleted))
    stated = {track.polyp_id for track in tracks if track.stated}
    for track in tracks:
        # The number of a track that was added must not pass for a polyp's stated id.
        while not track.stated and track.polyp_id in stated:
            track.polyp_id = f"track{track.polyp_id}"
    if joined := timeline.join_at_jobs(tracks):
        found.notes.append(f"Tracks of `{name}` that were joined at a job's end: {joined}.")
    annotated = set(timeline.shown).difference(*(track.deleted for track in tracks))
    for track in tracks:
        for frame, corners in track.boxes.items():
            # Between two sampled frames of a track, the polyp is taken to stay in view.
            speed = (track.boxes.get(frame + step, corners) - corners) / step
            for later in range(step if frame + step in track.boxes else 1):
                found.box(name, frame + later, corners + speed * later, track.polyp_id, track.label)
                annotated.add(frame + later)
    return annotated


def _add_stills(found: Collector, file: Path, images: list[Element]) -> None:
    homes = [file.parent / "images", file.parent]
    places = [
        [
            home / part / image.attrib["name"]
            for home in homes
            for part in ("", image.get("subset", ""))
        ]
        for image in images
    ]
    files = [
        next((place for place in options if place.is_file()), options[0]) for options in places
    ]
    for image, picture, name in zip(images, files, still_names(files), strict=True):
        size = {side: image.get(side) for side in ("width", "height")}
        found.video(name, picture, still=True, split=split_in(image.get("subset", "")), **size)
        for shape in _areas(found, file, image):
            polyp_id = TaskFrames(range(1)).identity(shape, 0)
            found.box(name, 0, corners_of(shape), polyp_id, shape.attrib["label"])


def _add_export(found: Collector, file: Path) -> None:
    root = read_zipped_xml(file, _MEMBER) if zipfile.is_zipfile(file) else read_xml(file)
    meta = root.find("meta")
    if meta is None or not (tasks := meta.findall(".//task") or meta.findall("job")):
        raise InputError(f"{file}: describes no task. Export it as `CVAT for video 1.1`.")
    things = root.findall("track") + root.findall("image")
    if len(tasks) > 1 and {t.get("task_id") for t in things} - {text_of(t, "id") for t in tasks}:
        raise InputError(f"{file}: does not say which task each track is in. Export task by task.")
    offset, subset, complete = 0, "", root.find("track/*[@keyframe='0']") is not None
    for task in tasks:
        # A project numbers its frames on through the tasks of each subset.
        offset, subset = offset * (subset == text_of(task, "subset")), text_of(task, "subset")
        own = [t for t in things if len(tasks) == 1 or t.get("task_id") == text_of(task, "id")]
        shown = _shown_frames(task)
        if text_of(task, "mode") == "annotation" and all(t.tag == "image" for t in own):
            _add_stills(found, file, own)
        else:
            name, frames = _add_video(found, file, meta, task)
            timeline = TaskFrames(shown, _jobs(task, shown), offset, complete)
            add = _add_frames if root.find("image") is not None else _add_tracks
            found.annotated(name, add(found, file, name, timeline, own), frames)
        offset += shown.start + shown.step * len(shown)


def read(path: Path) -> Draft:
    found = Collector(path, _IDENTITY_RULE)
    for file in _exports(path):
        with reading(file, "cvat"):
            _add_export(found, file)
    return found.draft()
