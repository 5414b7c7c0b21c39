"""The k-of-n filter: a frame alerts if it and at least k of the last n frames are raised.

The n frames include the frame itself, and frames before a video's start are not raised.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from endocore.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

# Of a filter as it is given or stored. Stretched to a faster video, it may be longer.
MAX_WINDOW = 300
# Few enough to stay in the processor's cache.
FRAMES_AT_ONCE = 30_000


def check_filter(k: int, n: int, longest: float = MAX_WINDOW) -> None:
    if not 1 <= k <= n <= longest:
        raise InputError(
            f"A filter of {k} of {n} frames is not possible. Choose k and n with 1 ≤ k ≤ n ≤ "
            f"{MAX_WINDOW}."
        )


def stretched(frames: int, from_fps: float | None, to_fps: float | None) -> int:
    """As many frames at `to_fps` as keep the time from the first of them to the last.

    Showing each frame m times then changes no alert. Halves round down, which keeps the shortest
    burst that alerts when the rate is halved.
    """
    ratio = to_fps / from_fps if from_fps and to_fps and math.isfinite(to_fps) else 1
    return int((frames - 1) * ratio + 0.45) + 1


class KofN:
    """The streaming filter. Make a new one for each video, and push every frame."""

    def __init__(self, k: int, n: int) -> None:
        check_filter(k, n, math.inf)
        self.k = k
        self._recent: deque[bool] = deque(maxlen=n)

    def push(self, raised: bool) -> bool:
        """Take the next frame and say whether it alerts."""
        self._recent.append(bool(raised))
        return bool(raised) and sum(self._recent) >= self.k


def alerting(raised_frames: np.ndarray, k: int, n: int) -> np.ndarray:
    """Which of one video's raised frames, given as ascending frame numbers, alert."""
    check_filter(k, n, math.inf)
    alerts = np.zeros(len(raised_frames), bool)
    later = raised_frames[k - 1 :]
    alerts[k - 1 :] = later - raised_frames[: len(later)] < n
    return alerts


def alerting_boxes(boxes: "pd.DataFrame", threshold: float, k: int, n: int) -> "pd.DataFrame":
    """The rows of a predictions table that reach the threshold in a frame that alerts."""
    # A plain float is compared at the scores' own precision, so a float32 0.7 reaches 0.7.
    raised = boxes[boxes["score"].to_numpy() >= float(threshold)]
    frames = raised["frame"].to_numpy(np.int64)
    place = raised["video_id"].factorize()[0] * (frames.max(initial=0) + n) + frames
    places, row_place = np.unique(place, return_inverse=True)
    return raised[alerting(places, k, n)[row_place]]


def alert_levels(frames: np.ndarray, levels: np.ndarray, n: int, ks: Sequence[int]) -> np.ndarray:
    """A row for each k of `ks`: the highest threshold at which each frame alerts.

    `frames` ascend, and `levels` are their best scores as positive numbers; 0 means never. The
    answer is the lesser of a frame's own level and the k-th best in its window.
    """
    alerts = np.zeros((len(ks), len(levels)), levels.dtype)
    for start in range(0, len(levels), FRAMES_AT_ONCE):
        lead, stop = min(start, n - 1), start + FRAMES_AT_ONCE
        part = slice(start - lead, stop)
        best = _best_in_window(frames[part], levels[part], n, max(ks))
        for row, k in zip(alerts, ks, strict=True):
            if k <= len(best):
                np.minimum(best[k - 1][lead:], levels[start:stop], out=row[start:stop])
    return alerts


def _best_in_window(frames: np.ndarray, levels: np.ndarray, n: int, most: int) -> list[np.ndarray]:
    """The best, second best and so on of each frame's window, by insertion."""
    best = [levels]
    for lag in range(1, min(n, len(frames))):
        entering = np.zeros_like(levels)
        entering[lag:] = levels[:-lag] * (frames[lag:] - frames[:-lag] < n)
        for place, kept in enumerate(best):
            best[place], entering = np.maximum(kept, entering), np.minimum(kept, entering)
        best = [*best, entering][:most]
    return best
