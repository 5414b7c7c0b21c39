"""Frame sensitivity by the polyp's size and place, and by the picture's blur and brightness."""

from collections.abc import Callable, Sequence
from dataclasses import astuple
from itertools import pairwise

import cv2
import numpy as np
import pandas as pd

from deep2.data import Dataset
from deep2.data.scattered_frames import affordable_frames, look_at
from deep2.geometry import CORNERS, area
from deep2.metrics.counting.events import Events
from deep2.metrics.counting.placed_boxes import localises
from deep2.metrics.counting.timeline import IN_VIEW
from deep2.metrics.intervals import Intervals
from endocore.crop import find_picture
from endocore.preprocess import Letterbox
from endocore.stats import flat
from endocore.video import Crop, Frame, Video
from endocore.video.rectangle import parse_crop

SIZE_LIMITS_PX = (32, 64, 96, 192)
EDGE_LIMITS_PERCENT = (2, 10, 25)
MEASURED_SIDE = 320
# Of each side of the picture: it keeps out the field's rim and text in the corners.
MARGIN = 0.2
# Nothing is shown, so these frames need no cover and cost less than a picture.
FRAMES_PER_PICTURE = 3
_PICTURE = ["left", "top", "right", "bottom"]
_MEASURES = [*_PICTURE, "sharpness", "brightness"]


def _boxed_frames(events: Events) -> pd.DataFrame:
    """A row per polyp and annotated frame in which it is boxed, with its boxes' outline."""
    timeline, boxes, drawn = events.timeline, events.replay.boxes, events.timeline.dataset.boxes
    positions = timeline.positions(drawn)
    target, box = boxes.at(positions)
    target, box = (part[boxes.levels[box] >= events.level] for part in (target, box))
    hit = target[localises(boxes.corners(box), drawn[CORNERS].to_numpy(float)[target])]
    table = drawn[["polyp_id", *CORNERS]].assign(
        position=positions,
        raised=np.bincount(target, minlength=len(drawn)) > 0,
        localised=np.bincount(hit, minlength=len(drawn)) > 0,
    )
    groups = table[timeline.state[positions] == IN_VIEW].groupby(["position", "polyp_id"])
    table = groups[["x1", "y1"]].min().join(groups[["x2", "y2", "raised", "localised"]].max())
    table = table.reset_index()
    video = timeline.video_at(table["position"].to_numpy())
    return table.assign(
        video_id=timeline.videos["video_id"].array[video],
        frame=table["position"] - timeline.offsets[video],
        patient=timeline.patient_of[video],
    )


def _measurer(_: str, video: Video) -> Callable[[Frame], tuple[float, ...]]:
    letterbox = Letterbox(find_picture(video) or Crop(0, 0, *video.size), MEASURED_SIDE)
    across, down = (int(MARGIN * side) for side in letterbox.size)

    def measure(frame: Frame) -> tuple[float, ...]:
        middle = letterbox.picture(frame)[down : -down or None, across : -across or None]
        grey = cv2.cvtColor(middle, cv2.COLOR_RGB2GRAY)
        detail, brightness = np.abs(cv2.Laplacian(grey, cv2.CV_32F)).mean(), float(grey.mean())
        return *astuple(letterbox.crop), 100 * float(detail) / max(brightness, 1), brightness

    return measure


def _measured(dataset: Dataset, boxed: pd.DataFrame) -> pd.DataFrame:
    """The rows of a seeded sample of frames, with `_MEASURES`; without pictures, what is known."""
    ids = boxed["video_id"].unique()
    if filmed := list(filter(dataset.has_pictures, ids)):
        frames = boxed.loc[boxed["video_id"].isin(filmed), ["video_id", "frame"]].drop_duplicates()
        count = min(len(frames), FRAMES_PER_PICTURE * affordable_frames(dataset))
        sample = frames.sort_values(["video_id", "frame"]).sample(count, random_state=0)
        seen = look_at(dataset, sample.itertuples(False, None), _measurer, "Measuring frames")
        rows = [(*place, *values) for place, values in seen.items()]
        return boxed.merge(pd.DataFrame(rows, columns=["video_id", "frame", *_MEASURES]))
    given = astuple(parse_crop(dataset.crop)) if dataset.crop else None
    rows = [(i, *(given or (0, 0, *dataset.sizes[i]))) for i in ids if given or i in dataset.sizes]
    known = pd.DataFrame(rows, columns=["video_id", *_PICTURE])
    return boxed.merge(known).assign(sharpness=np.nan, brightness=np.nan)


def _bands(values: np.ndarray, limits: Sequence[float], unit: str = "") -> pd.Categorical:
    names = [f"{low:g} to under {high:g}{unit}" for low, high in pairwise(limits)]
    names = [f"under {limits[0]:g}{unit}", *names, f"{limits[-1]:g}{unit} or more"]
    return pd.cut(values, [-np.inf, *limits, np.inf], right=False, labels=names)


def _thirds(values: pd.Series, lowest: str, highest: str) -> pd.Categorical:
    limits = sorted({float(f"{limit:.3g}") for limit in values.quantile([1 / 3, 2 / 3])})
    bands = _bands(values.to_numpy(), limits)
    first, *middle, last = bands.categories
    return bands.rename_categories([f"{first} ({lowest})", *middle, f"{last} ({highest})"])


def by_conditions(events: Events, intervals: Intervals) -> pd.DataFrame:
    """A row per `condition` and `band`. It reads a sample of frames, where there are pictures."""
    boxed = _boxed_frames(events)
    if boxed.empty:
        return pd.DataFrame()
    sides = np.sqrt(area(boxed[CORNERS].to_numpy(float)))
    banded = {"box size": (boxed, _bands(sides, SIZE_LIMITS_PX, " px"))}
    if len(seen := _measured(events.timeline.dataset, boxed)):
        corners, picture = (seen[names].to_numpy(float) for names in (CORNERS, _PICTURE))
        gaps = ((corners - picture) * [1, 1, -1, -1]).min(axis=1)
        shares = 100 * gaps / (picture[:, 2:] - picture[:, :2]).min(axis=1)
        banded["distance from the edge"] = seen, _bands(shares, EDGE_LIMITS_PERCENT, "%")
    if seen["sharpness"].notna().any():
        banded["sharpness"] = seen, _thirds(seen["sharpness"], "most blurred", "sharpest")
        banded["brightness"] = seen, _thirds(seen["brightness"], "darkest", "brightest")
    return pd.DataFrame(
        {"condition": condition, "band": band, "frames": len(rows)}
        | {"patients": rows["patient"].nunique(), "measured": len(table), "boxed": len(boxed)}
        | flat(
            frame_sensitivity=intervals.share(rows["raised"], rows["patient"]),
            localised_frame_sensitivity=intervals.share(rows["localised"], rows["patient"]),
        )
        for condition, (table, bands) in banded.items()
        for band, rows in table[["raised", "localised", "patient"]].groupby(bands, observed=True)
    )
