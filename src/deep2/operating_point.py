"""The threshold and filter that a detector runs at, and the budgets that they must meet.

Model cards hold these, so this module stays free of pandas.
"""

from typing import Self

from pydantic import Field, model_validator

from deep2.temporal import MAX_WINDOW, check_filter
from endocore.config import Settings

ENOUGH_POLYP_FREE_MINUTES = 10
SAME_RATE_WITHIN = 0.05


class Budget(Settings):
    """Both are needed: a detector that is always on has few alarms, but very long ones."""

    alarms_per_video: float = Field(default=5, ge=0)
    false_frame_rate: float = Field(default=0.01, ge=0, le=1)

    def __str__(self) -> str:
        return (
            f"{self.alarms_per_video:g} false alarms per video and "
            f"{self.false_frame_rate * 100:g}% false frames"
        )


class OperatingPoint(Settings):
    """A frame alerts if it and at least `k` of the last `n` have a box at `threshold` or above.

    The other fields describe the videos that the point was chosen on. `annotation_keys` are hashes
    of their boxes, by which an evaluation notices that it scores the same videos.
    """

    threshold: float = Field(ge=0, le=1)
    k: int = Field(default=1, ge=1)
    n: int = Field(default=1, ge=1, le=MAX_WINDOW)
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
        return f"threshold {self.threshold}, {self.k} of {self.n} frames"

    def with_filter(self, k: int | None, n: int | None) -> Self:
        """The threshold still rests on the videos that chose it, so their cautions stay."""
        k, n = self.k if k is None else k, self.n if n is None else n
        check_filter(k, n)
        if (k, n) == (self.k, self.n):
            return self
        chosen_on = f"{self.chosen_on}, with a given filter"
        return self.model_copy(update={"k": k, "n": n, "chosen_on": chosen_on})

    def cautions(self, fps: float | None = None) -> list[str]:
        """Why the point is provisional for video at `fps`; empty if it is not."""
        reasons = []
        minutes = self.polyp_free_minutes
        if minutes is not None and minutes < ENOUGH_POLYP_FREE_MINUTES:
            reasons.append(
                f"it rests on {int(minutes * 10) / 10} minutes of polyp-free video, "
                f"under the {ENOUGH_POLYP_FREE_MINUTES} needed"
            )
        if fps and self.fps and abs(fps / self.fps - 1) > SAME_RATE_WITHIN:
            reasons.append(f"it was chosen at {self.fps:.4g} frames a second, not {fps:.4g}")
        return [f"The operating point is provisional: {reason}." for reason in reasons]
