"""Polyp identities for formats that store none."""

import math
from pathlib import Path

import numpy as np
import pandas as pd

from deep2.data.dataset import SPAN
from deep2.geometry import CORNERS
from endocore.errors import InputError

_MOST_IN_A_FRAME = 50
_USUAL_FPS = 30

LINK_SECONDS = 10
JUMP_SECONDS = 0.5
LINK_RULE = (
    "A box without a polyp identity continues a polyp that was in the same place in the last "
    f"{LINK_SECONDS} s, or anywhere in the last {JUMP_SECONDS} s, or else starts a new one. "
    "To correct that, convert the dataset and edit `polyp_id`."
)


def _annotated_before(frames: np.ndarray, ignored: np.ndarray | None) -> np.ndarray:
    """Frame numbers as if unannotated footage were cut out: it does not show a polyp to be gone."""
    if ignored is None:
        return frames
    first, last = np.sort(ignored, axis=0).T
    return frames - np.cumsum([0, *(last - first + 1)])[np.searchsorted(last, frames)]


def _link(
    source: Path, frames: np.ndarray, corners: np.ndarray, fps: float, ignored: np.ndarray | None
) -> np.ndarray:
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
        numbers = _link(source, frames[rows], corners[rows], fps, ignored.get(video_id))
        names[rows] = [f"{prefix}{number}" for number in numbers]
    return boxes.assign(polyp_id=pd.Series(names, boxes.index, dtype=str))
