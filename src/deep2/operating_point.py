"""The threshold and filter that a detector runs at, and the budgets that they must meet.

Model cards hold these, so this module stays free of pandas.
"""

from typing import Self

from pydantic import Field, model_validator

from deep2.temporal import MAX_WINDOW, check_filter, stretched
from endocore.config import Settings
from endocore.errors import InputError

ENOUGH_POLYP_FREE_MINUTES = 10
SAME_RATE_WITHIN = 0.05
_FILTER_REPLACED = ", with a given filter"  # stored in `chosen_on`


class Budget(Settings):
    """The limits on false alarms and on false frames.

    Both are needed: a detector that is always on has few alarms, but very long ones.
    """

    alarms_per_video: float = Field(default=5, ge=0)
    """The most false alarms a video, on average."""
    false_frame_rate: float = Field(default=0.01, ge=0, le=1)
    """The greatest share of polyp-free frames that may alert."""

    def __str__(self) -> str:
        return (
            f"{self.alarms_per_video:g} false alarms per video and "
            f"{self.false_frame_rate * 100:g}% false frames"
        )


class OperatingPoint(Settings):
    """When a detector alerts.

    A frame alerts if it and at least `k` of the last `n` have a box at `threshold` or above.

    With `filter_fps`, k and n are frames at that rate and span the same time at any other: apply
    `filter_at`. Without it, they are frames at every rate.

    The other fields describe the videos that the point was chosen on. `annotation_keys` are hashes
    of their boxes, by which an evaluation notices that it scores the same videos.
    """

    threshold: float = Field(ge=0, le=1)
    k: int = Field(default=1, ge=1)
    n: int = Field(default=1, ge=1, le=MAX_WINDOW)
    filter_fps: float | None = Field(default=None, gt=0)
    chosen_on: str = "given"
    fps: float | None = Field(default=None, gt=0)
    polyp_free_minutes: float | None = Field(default=None, ge=0)
    annotation_keys: tuple[str, ...] = Field(default=(), repr=False)

    @model_validator(mode="after")
    def _k_fits_window(self) -> Self:
        if self.k > self.n:
            raise ValueError(f"k ({self.k}) cannot exceed n ({self.n})")
        return self

    def __str__(self) -> str:
        needs = f"a box in {self.filter_text}" if self.n > 1 else "no filter"
        return f"threshold {self.threshold}, with {needs}"

    @property
    def filter_text(self) -> str:
        """The filter in words, such as "2 of the last 3 frames (at 25 frames a second)"."""
        rate = f" (at {self.filter_fps:.4g} frames a second)" if self.filter_fps else ""
        return f"{self.k} of the last {self.n} frames{rate}" if self.n > 1 else "none"

    @property
    def origin_text(self) -> str:
        """Where the threshold and filter came from, such as "chosen on the val videos"."""
        source, replaced, _ = self.chosen_on.partition(_FILTER_REPLACED)
        if source == "given":
            return "given by the user"
        return f"chosen on {source}" + "; the user then replaced the filter" * bool(replaced)

    def filter_at(self, fps: float | None) -> tuple[int, int]:
        """k and n in frames of a video at `fps`; as they stand if its rate is unknown."""
        return stretched(self.k, self.filter_fps, fps), stretched(self.n, self.filter_fps, fps)

    def with_filter(self, k: int | None, n: int | None) -> Self:
        """A copy with the given `k` or `n`. Both then mean frames at any rate."""
        if k is None and n is None:
            return self
        k, n = self.k if k is None else k, self.n if n is None else n
        check_filter(k, n)
        changes: dict[str, object] = {"k": k, "n": n, "filter_fps": None}
        if (k, n) != (self.k, self.n):
            changes["chosen_on"] = f"{self.chosen_on}{_FILTER_REPLACED}"
        return self.model_copy(update=changes)

    def cautions(self, fps: float | None = None) -> list[str]:
        """Why the point is provisional for video at `fps`; empty if it is not."""
        reasons = []
        minutes = self.polyp_free_minutes
        if minutes is not None and minutes < ENOUGH_POLYP_FREE_MINUTES:
            seen = f"on only {int(minutes * 10) / 10} minutes of" if minutes else "without any real"
            reasons.append(
                f"{seen} polyp-free video. It takes at least {ENOUGH_POLYP_FREE_MINUTES} minutes "
                "of such video to tell how many false alarms to expect"
            )
        if fps and self.fps and not self.filter_fps and abs(fps / self.fps - 1) > SAME_RATE_WITHIN:
            reasons.append(
                f"on video at {self.fps:.4g} frames a second, and this video has {fps:.4g}"
            )
        return [
            f"The threshold and filter are provisional: they were chosen {reason}."
            for reason in reasons
        ]


def point_to_apply(
    stored: OperatingPoint | None,
    threshold: float | None = None,
    k: int | None = None,
    n: int | None = None,
) -> OperatingPoint | None:
    """The user's values over a detector's `stored` point; `None` if neither has a threshold."""
    if threshold is not None and not 0 <= threshold <= 1:
        raise InputError(f"The threshold is {threshold:g}. Give a score between 0 and 1.")
    if stored is None:
        k, n = whole_filter(k, n) or (1, 1)
        return None if threshold is None else OperatingPoint(threshold=threshold, k=k, n=n)
    point = stored.with_filter(k, n)
    if threshold is None or (threshold, point.k, point.n) == (stored.threshold, stored.k, stored.n):
        return point
    return OperatingPoint(threshold=threshold, k=point.k, n=point.n, filter_fps=point.filter_fps)


def whole_filter(k: int | None, n: int | None) -> tuple[int, int] | None:
    """The filter that the user means where no stored one completes it; `None` if none is given."""
    if k is None and n is None:
        return None
    k = 1 if k is None else k
    n = k if n is None else n
    check_filter(k, n)
    return k, n
