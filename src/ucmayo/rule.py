"""The rule that turns the grades of a video's informative frames into one Mayo score."""

from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from endocore.config import Settings
from endocore.errors import InputError, some_of

GRADES = (0, 1, 2, 3)
FIRST_ACTIVE_GRADE = 2
PAPER_THRESHOLDS = (0.07, 0.06, 0.06)

Threshold = Annotated[float, Field(gt=0, le=1)]
Thresholds = str | Sequence[float] | None


class Share(StrEnum):
    """Which frames count towards a grade: its own, as in the paper, or the worse ones too."""

    OWN = "own"
    CUMULATIVE = "cumulative"

    def frames(self, counts: ArrayLike) -> np.ndarray:
        """Frames towards grades 1 to 3, from counts of grades 0 to 3 on the last axis."""
        diseased = np.asarray(counts)[..., 1:]
        return diseased if self is Share.OWN else diseased[..., ::-1].cumsum(-1)[..., ::-1]

    def of(self, counts: ArrayLike) -> np.ndarray:
        # One division of whole numbers, so that 7 frames of 100 equal a threshold of 0.07.
        return self.frames(counts) / np.maximum(np.sum(counts, axis=-1, keepdims=True), 1)


class ScoreRule(Settings):
    """The rule from frame grades to a video's score. JSON holds it as `rule`."""

    thresholds: tuple[Threshold, Threshold, Threshold] = PAPER_THRESHOLDS
    """The shares of the informative frames that grades 1, 2 and 3 must reach."""
    share: Share = Share.CUMULATIVE
    """`cumulative` counts worse frames towards a grade too, and the paper's `own` does not. If
    `thresholds` are given without it, it is `own`."""
    min_informative_s: float = Field(30, ge=0)
    """A video with fewer informative seconds is ungradable."""
    origin: Literal["paper", "given", "calibration"] = "paper"
    """Where the thresholds came from."""

    @model_validator(mode="before")
    @classmethod
    def _bare_thresholds_mean_the_own_share(cls, given: Any) -> Any:
        is_bare = isinstance(given, dict) and "thresholds" in given
        return {"share": Share.OWN} | given if is_bare else given

    @property
    def calibrated(self) -> bool:
        return self.origin != "paper"

    def score(self, counts: ArrayLike) -> np.ndarray:
        """From the counts of grades 0 to 3: the highest grade whose share is at or above its
        threshold, else 0."""
        return ((self.share.of(counts) >= self.thresholds) * GRADES[1:]).max(axis=-1)

    def with_other_share(self) -> "ScoreRule":
        other = Share.CUMULATIVE if self.share is Share.OWN else Share.OWN
        return self.model_copy(update={"share": other})

    def frames_to_change(self, counts: ArrayLike) -> tuple[int | None, int | None]:
        """The fewest frames whose regrading would lower the score, and raise it."""
        total = int(np.sum(counts))
        needed = np.searchsorted(np.arange(total + 1) / total, self.thresholds)
        spare = self.share.frames(counts) - needed
        score = int(self.score(counts))
        return (
            int(spare[score - 1]) + 1 if score > GRADES[0] else None,
            int(-spare[score:].max()) if score < GRADES[-1] else None,
        )

    def describe(self) -> str:
        origins = {
            "paper": "the paper's, which were fitted to another classifier",
            "given": "as given",
            "calibration": "calibrated against readers",
        }
        percents = ", ".join(f"{100 * threshold:g}%" for threshold in self.thresholds)
        return f"Thresholds on the {self.share} share: {percents} ({origins[self.origin]})."


def parse_thresholds(text: str) -> tuple[float, ...]:
    """Read `0.07,0.06,0.06` or `7%,6%,6%`."""
    try:
        values = tuple(
            float(part[:-1] + "e-2" if part.endswith("%") else part)
            for part in map(str.strip, text.split(","))
        )
    except ValueError:
        values = ()
    if len(values) != 3 or not all(0 < value <= 1 for value in values):
        raise InputError(
            f"Thresholds `{text}`: expected three shares above 0 and at most 1, for grades 1, 2 "
            "and 3. Write them as 0.07,0.06,0.06 or 7%,6%,6%."
        )
    return values


def check_grades(grades: pd.Series, names: pd.Series, source: Path | str) -> None:
    """Refuse a table column that holds anything but Mayo grades and empty cells."""
    wrong = grades.notna() & ~grades.isin(GRADES)
    if wrong.any():
        raise InputError(
            f"{source}: `{grades.name}` is {grades[wrong].iloc[0]:g} for "
            f"{some_of(names[wrong].unique())}. Use the endoscopic subscore, from 0 to 3."
        )
