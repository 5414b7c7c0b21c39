"""Polyp identities for formats that store none."""

import math
from pathlib import Path

import numpy as np
import pandas as pd

from deep2.data.dataset import CORNERS
from endocore.errors import InputError

_MOST_IN_A_FRAME = 50

LINK_FRAMES = 30
LINK_RULE = (
    "A box without a polyp identity continues the nearest polyp seen in the last "
    f"{LINK_FRAMES} frames, or else starts a new one. Check per-polyp figures."
)


def _link(source: Path, frames: np.ndarray, corners: np.ndarray) -> np.ndarray:
    centres = ((corners[:, :2] + corners[:, 2:]) / 2).tolist()
    numbers = np.zeros(len(frames), dtype=int)
    latest: dict[int, int] = {}
    count = 0
    order = np.argsort(frames, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(frames[order])) + 1):
        latest = {n: i for n, i in latest.items() if frames[rows[0]] - frames[i] <= LINK_FRAMES}
        if len(rows) * len(latest) > _MOST_IN_A_FRAME**2:
            raise InputError(
                f"{source}: frames have over {_MOST_IN_A_FRAME} boxes without polyp identities. "
                "Check that these are annotations, not predictions."
            )
        pairs = [
            (math.dist(centres[row], centres[i]), row, n) for row in rows for n, i in latest.items()
        ]
        for _, row, number in sorted(pairs):
            if not numbers[row] and number not in numbers[rows]:
                numbers[row] = number
        for row in rows:
            if not numbers[row]:
                numbers[row] = count = count + 1
            latest[numbers[row]] = row
    return numbers


def with_identities(source: Path, boxes: pd.DataFrame) -> pd.DataFrame:
    """Number the boxes whose `polyp_id` is "", by `LINK_RULE`."""
    unnamed = np.flatnonzero(boxes["polyp_id"] == "")
    names = boxes["polyp_id"].to_numpy(dtype=object, copy=True)
    frames, corners = boxes["frame"].to_numpy(), boxes[CORNERS].to_numpy()
    prefix = "" if len(unnamed) == len(boxes) else "linked-"
    for places in boxes.iloc[unnamed].groupby("video_id").indices.values():
        rows = unnamed[places]
        names[rows] = [f"{prefix}{number}" for number in _link(source, frames[rows], corners[rows])]
    return boxes.assign(polyp_id=pd.Series(names, boxes.index, dtype=str))
