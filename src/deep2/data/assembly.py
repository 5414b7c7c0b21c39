"""From a format's draft to a checked dataset: opens the videos, and fills in polyps and spans."""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from deep2.data import checks
from deep2.data.box_origins import origin_notes
from deep2.data.dataset import BOX_COLUMNS, POLYP_KEY, SPAN, VIDEO_COLUMNS, Dataset, open_source
from deep2.data.leaks import copies_across_splits
from deep2.data.reading.draft import Draft
from deep2.data.reading.name_variants import look_alike_polyps
from deep2.geometry import CORNERS
from endocore.account import leave_out
from endocore.errors import InputError, some_of
from endocore.patients import (
    SPLITS,
    known_patients,
    look_alike_ids,
    patients_across_splits,
    split_name,
)
from endocore.patients.file_names import original_name
from endocore.patients.groups import identical_files, twice_note
from endocore.progress import progress
from endocore.video import IMAGE_SUFFIXES, Video

MAX_FRAMES = 20_000_000
MAX_DATASET_FRAMES = 500_000_000
MIN_FPS, MAX_FPS = 0.001, 1_000
UNKNOWN_LENGTH = np.iinfo(np.int64).max

_RATE_TOLERANCE = 0.01
_DEFAULTS = {"path": "", "split": "", "patient_id": "", "still": False}
_NUMBERS = ["fps", "frames", "width", "height"]


_MOST_IN_A_FRAME = 50
_USUAL_FPS = 30

LINK_SECONDS = 10
JUMP_SECONDS = 0.5
LINK_RULE = (
    "Some boxes do not say which polyp they show. Such a box is given to a polyp that was in the "
    f"same place in the last {LINK_SECONDS} s, or anywhere in the last {JUMP_SECONDS} s. Otherwise "
    "it starts a new polyp. To correct that, convert the dataset and edit `polyp_id`."
)


logger = logging.getLogger(__name__)


@dataclass
class Probe:
    """What the videos' files show.

    `frames` is `UNKNOWN_LENGTH` for a video with a problem, so that checking can go on.
    """

    videos: pd.DataFrame = field(default_factory=pd.DataFrame)
    sizes: dict[str, tuple[int, int]] = field(default_factory=dict)
    stretches: dict[str, tuple[float, float]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)
    other_rate: list[str] = field(default_factory=list)

    @property
    def notes(self) -> list[str]:
        texts = {
            "These files are missing, so only the annotation describes them": self.absent,
            "The stated frame rate differs from the file's timestamps, which are used": (
                self.other_rate
            ),
            "These videos have non-square pixels, so their boxes were stretched to fit the picture "
            "as it is shown": list(self.stretches),
        }
        return [f"{text}: {some_of(videos)}." for text, videos in texts.items() if videos]


def _with_defaults(videos: pd.DataFrame) -> pd.DataFrame:
    videos = videos.reindex(columns=list(dict.fromkeys([*VIDEO_COLUMNS, *_NUMBERS, *videos])))
    videos[_NUMBERS] = videos[_NUMBERS].astype(float)
    for name in videos.columns.difference(_NUMBERS):
        videos[name] = (
            videos[name].astype(object).where(videos[name].notna(), _DEFAULTS.get(name, ""))
        )
    return videos.assign(split=videos["split"].map(split_name))


def _check_pixels(row: dict[str, Any], video: Video, draft: Draft, probe: Probe) -> None:
    """Find from a video's stated size whether its boxes are in stored or in shown pixels."""
    stated, shown, stored = (row["width"], row["height"]), video.size, video.stored_size
    if stated == shown or (shown == stored and not (stated[0] > 0 and stated[1] > 0)):
        return
    # A video's own height is never stretched, so it shows whether the picture is turned.
    upright = stored if shown[1] == stored[1] else stored[::-1]
    sizes = f"stored as {stored[0]}x{stored[1]} and shown as {shown[0]}x{shown[1]}"
    boxes = draft.boxes[draft.boxes["video_id"] == row["video_id"]]
    if not (stated[0] > 0 and stated[1] > 0):
        fit_stored = (boxes[["x2", "y2"]].to_numpy() <= np.add(upright, 1)).all()
        if upright != shown and len(boxes) and fit_stored:
            raise InputError(
                f"has non-square pixels, {sizes}, and its boxes could be in either. State the "
                "size at which they were drawn: `width` and `height` in videos.csv."
            )
    elif stated == upright:
        probe.stretches[row["video_id"]] = shown[0] / upright[0], shown[1] / upright[1]
    elif stated != stored:
        raise InputError(
            f"was annotated at {stated[0]:.0f}x{stated[1]:.0f}, but {row['path']} shows "
            f"{shown[0]}x{shown[1]}. Use the very file that was annotated."
        )
    elif len(boxes):
        raise InputError(
            f"has a rotation tag ({'EXIF' if video.still else 'in its header'}): {row['path']} is "
            f"{sizes}. The annotation gives the size before rotation, which does not tell which "
            "way up the boxes were drawn. If they were drawn on the upright picture, swap the "
            "annotation's width and height. If not, remove the file's tag, as with `exiftool "
            "-Orientation= -Rotation=0 FILE`."
        )


def _from_file(row: dict[str, Any], draft: Draft, probe: Probe) -> None:
    files = draft.frame_files.get(row["video_id"])
    video = open_source(row["path"], row["fps"], files)
    frames = video.frame_count()
    if row["frames"] > 0 and row["frames"] != frames:
        raise InputError(
            f"is said to have {row['frames']:.0f} frames, but {row['path']} has {frames}. Use the "
            "very file that was annotated, or correct the count."
        )
    _check_pixels(row, video, draft, probe)
    if not video.still and not files and Path(row["path"]).is_file():
        rate = float(video.fps or np.nan)
        if abs(row["fps"] / rate - 1) > _RATE_TOLERANCE:
            probe.other_rate.append(f"{row['video_id']} ({row['fps']:g} against {rate:.4g})")
        row["fps"] = rate
    row.update(frames=frames, still=video.still, width=video.size[0], height=video.size[1])


def _as_stated(row: dict[str, Any], probe: Probe, require_files: bool) -> None:
    if row["still"] or Path(row["path"]).suffix.lower() in IMAGE_SUFFIXES:
        row.update(still=True, frames=1 if row["still"] else row["frames"])
    if row["path"] and (require_files or np.isnan(row["frames"])):
        raise InputError(
            f"is missing: {row['path']}. Restore it or correct its path. (Stored predictions can "
            "be evaluated without it, given its `fps` and `frames`.)"
        )
    if np.isnan(row["frames"]):
        raise InputError("has neither a file nor a length. Give its `path`, or `fps` and `frames`.")
    if row["path"]:
        probe.absent.append(row["video_id"])


def _check_stated(row: dict[str, Any]) -> None:
    if row["fps"] < MIN_FPS or row["fps"] > MAX_FPS:
        raise InputError(f"has fps {row['fps']:g}. Give {MIN_FPS} to {MAX_FPS:,} frames a second.")
    if row["frames"] < 1 or row["frames"] > MAX_FRAMES:
        raise InputError(f"has {row['frames']:.0f} frames. Give 1 to {MAX_FRAMES:,}.")


def probe_videos(draft: Draft, fps: float | None, require_files: bool) -> Probe:
    """Open each video for its size, length and rate.

    `fps` serves the videos that state no rate of their own.
    """
    probe = Probe()
    rows = _with_defaults(draft.videos.drop_duplicates("video_id")).to_dict("records")
    for row in progress(rows, "Opening videos"):
        if fps is not None and np.isnan(row["fps"]):
            row["fps"] = fps
        try:
            _check_stated(row)
            if row["path"] and Path(row["path"]).exists():
                _from_file(row, draft, probe)
            else:
                _as_stated(row, probe, require_files)
            row.update(frames=int(row["frames"]), fps=np.nan if row["still"] else row["fps"])
        except (InputError, OSError) as error:
            probe.problems.append(f"{draft.file('videos')}: video `{row['video_id']}` {error}")
            row["frames"] = UNKNOWN_LENGTH
        width, height = row.pop("width"), row.pop("height")
        if width > 0 and height > 0:
            probe.sizes[row["video_id"]] = (int(width), int(height))
    if sum(row["frames"] for row in rows if row["frames"] != UNKNOWN_LENGTH) > MAX_DATASET_FRAMES:
        probe.problems.append(
            f"{draft.file('videos')}: past the limit of {MAX_DATASET_FRAMES:,} frames in all. "
            "Check `frames`, or split the dataset."
        )
    probe.videos = pd.DataFrame(rows)
    return probe


def _annotated_before(frames: np.ndarray, ignored: np.ndarray | None) -> np.ndarray:
    """Frame numbers as if unannotated footage were cut out: it does not show a polyp to be gone."""
    if ignored is None:
        return frames
    first, last = np.sort(ignored, axis=0).T
    return frames - np.cumsum([0, *(last - first + 1)])[np.searchsorted(last, frames)]


def _polyp_numbers(
    source: Path, frames: np.ndarray, corners: np.ndarray, fps: float, ignored: np.ndarray | None
) -> np.ndarray:
    """Each annotated box's polyp number, by `LINK_RULE`.

    Unlike a detector's alerts, which `deep2.tracks` links, true boxes may be sparse or far apart.
    """
    centres = ((corners[:, :2] + corners[:, 2:]) / 2).tolist()
    diagonals = np.hypot(*(corners[:, 2:] - corners[:, :2]).T).tolist()
    annotated = _annotated_before(frames, ignored).tolist()

    def choice(row: int, earlier: int) -> tuple[bool, bool, float]:
        """Whether the earlier box is far, whether it is old, and its distance: least is best."""
        distance = math.dist(centres[row], centres[earlier])
        is_old = annotated[row] - annotated[earlier] - 1 > JUMP_SECONDS * fps
        return distance > max(diagonals[row], diagonals[earlier]), is_old, distance

    numbers = np.zeros(len(frames), dtype=int)
    latest: dict[int, int] = {}
    count = 0
    order = np.argsort(frames, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(frames[order])) + 1):
        since = frames[rows[0]] - 1 - LINK_SECONDS * fps
        latest = {number: i for number, i in latest.items() if frames[i] >= since}
        if len(rows) * len(latest) > _MOST_IN_A_FRAME**2:
            raise InputError(
                f"{source}: frames have over {_MOST_IN_A_FRAME} boxes without polyp identities. "
                "Check that these are annotations, not predictions."
            )
        pairs = [(*choice(row, i), row, number) for row in rows for number, i in latest.items()]
        for is_far, is_old, _, row, number in sorted(pairs):
            if not (is_far and is_old) and not numbers[row] and number not in numbers[rows]:
                numbers[row] = number
        for row in rows:
            if not numbers[row]:
                numbers[row] = count = count + 1
            latest[numbers[row]] = row
    return numbers


def with_identities(
    source: Path, boxes: pd.DataFrame, videos: pd.DataFrame, ignore: pd.DataFrame
) -> pd.DataFrame:
    """Number the boxes whose `polyp_id` is "", by `LINK_RULE`."""
    unnamed = np.flatnonzero(boxes["polyp_id"] == "")
    names = boxes["polyp_id"].to_numpy(dtype=object, copy=True)
    rates = dict(zip(videos["video_id"], videos["fps"].fillna(_USUAL_FPS), strict=True))
    frames, corners = boxes["frame"].to_numpy(), boxes[CORNERS].to_numpy()
    ignored = {video_id: spans[SPAN].to_numpy() for video_id, spans in ignore.groupby("video_id")}
    prefix = "" if len(unnamed) == len(boxes) else "linked-"
    while prefix and boxes["polyp_id"].str.startswith(prefix).any():
        prefix = f"re{prefix}"
    for video_id, places in boxes.iloc[unnamed].groupby("video_id").indices.items():
        rows, fps = unnamed[places], rates.get(video_id, _USUAL_FPS)
        numbers = _polyp_numbers(source, frames[rows], corners[rows], fps, ignored.get(video_id))
        names[rows] = [f"{prefix}{number}" for number in numbers]
    return boxes.assign(polyp_id=pd.Series(names, boxes.index, dtype=str))


def _stated_spans(polyps: pd.DataFrame) -> pd.DataFrame:
    return polyps.dropna(subset=SPAN).astype(dict.fromkeys(SPAN, int))


def _boxed_spans(boxes: pd.DataFrame) -> pd.DataFrame:
    """A row for each run of consecutive frames in which a polyp has a box."""
    boxes = boxes.sort_values([*POLYP_KEY, "frame"])
    run = (~(boxes.groupby(POLYP_KEY)["frame"].diff() <= 1)).cumsum().rename("run")
    spans = boxes.groupby([*POLYP_KEY, run])["frame"].agg(first_frame="min", last_frame="max")
    return spans.reset_index().drop(columns="run")


def _appearances(polyps: pd.DataFrame, boxes: pd.DataFrame) -> pd.DataFrame:
    """A row for each appearance of a polyp: its stated spans, else its boxed ones.

    What one row says of a polyp fills its other rows' blanks.
    """
    stated = _stated_spans(polyps)
    spans = pd.concat([stated, _boxed_spans(boxes[~checks.among(boxes, stated)])])
    spans = spans.sort_values([*POLYP_KEY, "first_frame"], ignore_index=True)
    described = [name for name in polyps if name not in POLYP_KEY + SPAN]
    for name in described:
        text = pd.api.types.is_string_dtype(polyps[name])
        given = polyps[polyps[name] != ""] if text else polyps.dropna(subset=name)
        first = given[[*POLYP_KEY, name]].drop_duplicates(POLYP_KEY)
        filler = spans[POLYP_KEY].merge(first, how="left")[name]
        own = spans[name].mask(spans[name] == "") if text else spans[name]
        spans[name] = own.fillna(filler).fillna("") if text else own.fillna(filler)
    return spans[[*POLYP_KEY, *SPAN, *described]]


def _problems(draft: Draft, probe: Probe, boxes: pd.DataFrame) -> Iterator[str]:
    videos, spans = probe.videos, _stated_spans(draft.polyps)
    yield from draft.problems
    yield from checks.repeated_videos(draft.file("videos"), draft.videos)
    yield from probe.problems
    for name, table in (("boxes", boxes), ("polyps", draft.polyps), ("ignore", draft.ignore)):
        yield from checks.unknown_videos(draft.file(name), table, videos)
    yield from checks.frames_outside(draft.file("boxes"), boxes, videos, "frame", "frame")
    if len(hard := draft.hard_negatives):
        yield from checks.unknown_videos(draft.file("hard_negatives"), hard, videos)
        yield from checks.frames_outside(draft.file("hard_negatives"), hard, videos, *["frame"] * 2)
    yield from checks.frames_outside(draft.file("polyps"), spans, videos, *SPAN)
    yield from checks.frames_outside(draft.file("ignore"), draft.ignore, videos, *SPAN)
    yield from checks.misshapen_boxes(draft.file("boxes"), boxes, probe.sizes, truth=True)
    if (half := draft.polyps[SPAN].isna().sum(axis=1) == 1).any():
        yield (
            f"{draft.file('polyps')}: only one of `first_frame` and `last_frame` is given for "
            f"{some_of(draft.polyps['video_id'][half])}. Give both."
        )
    yield from checks.spans_against_boxes(draft.file("polyps"), spans, boxes)
    moving = boxes["video_id"].isin(videos["video_id"][~videos["still"]])
    unstated = boxes[moving & ~checks.among(boxes, spans)]
    if not draft.problems:  # The table that could not be read may hold the spans.
        yield from checks.sparse_boxes(draft.file("boxes"), unstated, draft.ignore, spans.empty)
    yield from patients_across_splits(videos.assign(source=draft.file("videos")))
    yield from look_alike_ids(draft.file("videos"), videos["patient_id"])
    yield from look_alike_polyps(draft.file("boxes"), pd.concat([boxes, spans]))


def _clipped(boxes: pd.DataFrame, probe: Probe, notes: list[str]) -> pd.DataFrame:
    limits = np.column_stack(checks.picture_limits(boxes, probe.sizes) * 2)
    corners = boxes[CORNERS].to_numpy().clip(0, limits)
    if count := (abs(corners - boxes[CORNERS].to_numpy()) > 1).any(axis=1).sum():
        notes.append(f"Boxes that reached over the picture's edge were clipped: {count:,}.")
    return boxes.assign(**dict(zip(CORNERS, corners.T, strict=True)))


def _as_shown(boxes: pd.DataFrame, probe: Probe) -> pd.DataFrame:
    if not probe.stretches:
        return boxes
    across, down = (
        checks.per_video(boxes, {video: by[axis] for video, by in probe.stretches.items()}, 1)
        for axis in (0, 1)
    )
    return boxes.assign(
        **{name: boxes[name] * by for name, by in zip(CORNERS, [across, down] * 2, strict=True)}
    )


def _each_once(boxes: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """The boxes without repeats.

    Without an identity, a box that is repeated under another class is the same polyp too.
    """
    repeated = boxes.assign(label=boxes["label"].mask(boxes["polyp_id"] == "", "")).duplicated()
    if repeated.any():
        leave_out("row", (), "a box that is listed twice", int(repeated.sum()), quiet=True)
        notes.append(f"Boxes that were listed twice count once: {repeated.sum():,}.")
    return boxes[~repeated]


def _copies(draft: Draft, probe: Probe) -> Iterator[str]:
    """Yield a message on footage that lies in two splits, among the videos that could be opened."""
    videos = probe.videos[
        (probe.videos["frames"] != UNKNOWN_LENGTH) & (probe.videos["split"] != "")
    ]
    tables = draft.boxes, draft.polyps, draft.ignore
    known = Dataset(draft.source, videos, *tables, sizes=probe.sizes, frame_files=draft.frame_files)
    try:
        yield from copies_across_splits(
            {name: [known.split(name)] for name in videos["split"].unique()}
        )
    except InputError as damaged:
        yield str(damaged)


def assemble(
    draft: Draft, fps: float | None, require_files: bool = False, find_copies: bool = False
) -> Dataset:
    """Check and complete a draft, and return its dataset. One `InputError` lists every problem."""
    if draft.videos.empty:
        raise InputError(f"{draft.file('videos')}: has no videos or stills. Check the path.")
    probe = probe_videos(draft, fps, require_files)
    videos, notes = probe.videos, draft.notes + probe.notes
    videos["patient_id"], unknown_notes = known_patients(videos["patient_id"])
    notes += unknown_notes
    unnamed = draft.boxes["video_id"][draft.boxes["polyp_id"] == ""]
    if unnamed.isin(videos["video_id"][~videos["still"]]).any():
        notes.append(LINK_RULE)
    boxes = _each_once(_as_shown(draft.boxes[BOX_COLUMNS], probe), notes)
    boxes = with_identities(draft.source, boxes, videos, draft.ignore)
    checks.refuse(
        [*_problems(draft, probe, boxes), *(_copies(draft, probe) if find_copies else ())]
    )

    boxes = _clipped(boxes, probe, notes)
    boxes = boxes.sort_values(["video_id", "frame"], ignore_index=True)
    polyps = _appearances(draft.polyps, boxes)
    if len(unseen := draft.polyps[~checks.among(draft.polyps, polyps)]):
        names = some_of(unseen["video_id"] + " " + unseen["polyp_id"])
        leave_out("row", (), "a polyp with neither a box nor frames", len(unseen), quiet=True)
        notes.append(f"Polyps with neither a box nor frames are not counted: {names}.")
    if unusual := sorted(set(videos["split"]) - {"", *SPLITS}):
        notes.append(
            "Splits other than train, val and test are used only if you name them: "
            f"{some_of(unusual)}."
        )
    filmed = videos[~videos["still"]]
    twins = identical_files(list(map(Path, filmed["path"])))
    notes += twice_note(filmed["video_id"].iloc[list(pair)] for pair in twins)
    notes += origin_notes(boxes, polyps)
    for note in notes:
        logger.info("%s: %s", draft.source, note)
    unknown = videos["patient_id"] == ""
    originals = videos["path"].mask(videos["path"] == "", videos["video_id"]).map(original_name)
    stand_ins = originals.mask((originals == "") | ~videos["still"], videos["video_id"])
    return Dataset(
        draft.source,
        videos.assign(patient_id=videos["patient_id"].mask(unknown, stand_ins)),
        boxes,
        polyps,
        draft.ignore[["video_id", *SPAN]],
        draft.synthetic,
        tuple(notes),
        probe.sizes,
        draft.frame_files,
        frozenset(videos["video_id"][unknown]),
        draft.image_ids,
        labels=draft.labels,
        class_names=draft.class_names,
        annotation_files=tuple(draft.files.values()),
        hard_negatives=draft.hard_negatives[["video_id", "frame"]],
        masks=draft.masks,
    )
