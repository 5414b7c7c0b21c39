"""The rule that turns the grades of a video's informative frames into one Mayo score."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import product
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import Field

from endocore.config import Settings
from endocore.errors import InputError, some_of

GRADES = (0, 1, 2, 3)
FIRST_ACTIVE_GRADE = 2
PAPER_THRESHOLDS = (0.07, 0.06, 0.06)
# At the paper's thresholds, 10 s of a grade decide a stretch this long, and stray frames do not.
STRETCH_S = 120
# However slowly a video is sampled, a frame is evidence of this many seconds at most.
MOST_S_A_FRAME = 2

Threshold = Annotated[float, Field(gt=0, le=1)]
Thresholds = str | Sequence[float] | None


class Share(StrEnum):
    """Which frames count towards a grade, and among which.

    `own` is the paper's: that grade's frames, in the whole video. `cumulative` counts worse frames
    too. `sustained` does so in the video's worst stretch or marked segment.
    """

    OWN = "own"
    CUMULATIVE = "cumulative"
    SUSTAINED = "sustained"

    def frames(self, counts: ArrayLike) -> np.ndarray:
        """Frames towards grades 1 to 3, from counts of grades 0 to 3 on the last axis."""
        diseased = np.asarray(counts)[..., 1:]
        return diseased if self is Share.OWN else diseased[..., ::-1].cumsum(-1)[..., ::-1]

    def of(self, counts: ArrayLike) -> np.ndarray:
        # One division of whole numbers, so that 7 frames of 100 equal a threshold of 0.07.
        return self.frames(counts) / np.maximum(np.sum(counts, axis=-1, keepdims=True), 1)


@dataclass(frozen=True)
class Stretches:
    """The sets of one video's graded frames in which shares are taken.

    They are every run of `length` frames, and each of `segments`.
    """

    grades: np.ndarray
    length: int
    segments: tuple[np.ndarray, ...] = ()  # places in `grades`

    @classmethod
    def of(
        cls, share: Share, grades: ArrayLike, step_s: float, segments: Sequence[np.ndarray] = ()
    ) -> Self:
        """The stretches of one video.

        `grades` are in time order, and `step_s` apart but for the frames that do not count.
        """
        grades = np.asarray(grades, int)
        if share is not Share.SUSTAINED or not step_s > 0:
            return cls(grades, len(grades))
        length = round(STRETCH_S / min(step_s, MOST_S_A_FRAME))
        return cls(grades, min(length, len(grades)), tuple(segments))

    @property
    def counts(self) -> np.ndarray:
        """The frames of grades 0 to 3: a row for each run, and then for each segment."""
        marks = np.eye(len(GRADES), dtype=int)[self.grades]
        running = np.vstack([np.zeros(len(GRADES), int), marks.cumsum(axis=0)])
        runs = running[self.length :] - running[: len(running) - self.length]
        return np.vstack([runs, *(marks[places].sum(axis=0) for places in self.segments)])

    def places(self, row: int) -> np.ndarray:
        """The places in `grades` of the frames behind a row of `counts`."""
        runs = len(self.grades) - self.length + 1
        return np.arange(row, row + self.length) if row < runs else self.segments[row - runs]

    def shares(self, share: Share) -> np.ndarray:
        """For grades 1 to 3, the highest share that any of the sets has."""
        return share.of(self.counts).max(axis=0)


def grade_reached(shares: ArrayLike, thresholds: Sequence[float]) -> np.ndarray:
    """The highest grade whose share, on the last axis, is at or above its threshold, else 0."""
    return ((np.asarray(shares) >= thresholds) * GRADES[1:]).max(axis=-1)


class ScoreRule(Settings):
    """The rule from frame grades to a video's score. JSON holds it as `rule`."""

    thresholds: tuple[Threshold, Threshold, Threshold] = PAPER_THRESHOLDS
    """The shares of the informative frames that grades 1, 2 and 3 must reach."""
    share: Share = Share.SUSTAINED
    """`sustained` takes the shares in the worst 2 minutes of informative footage, or the worst
    marked segment. `cumulative` and the paper's `own` take them in the whole video. Worse frames
    count towards a grade too, except under `own`."""
    min_informative_s: float = Field(30, ge=0)
    """A video with fewer informative seconds is ungradable, and so is one with under half as
    many informative frames."""
    origin: Literal["paper", "given", "calibration"] = "paper"
    """Where the thresholds came from."""

    @property
    def calibrated(self) -> bool:
        return self.origin != "paper"

    def score(self, counts: ArrayLike) -> np.ndarray:
        """The score of one stretch, from its counts of grades 0 to 3."""
        return grade_reached(self.share.of(counts), self.thresholds)

    def with_other_share(self) -> "ScoreRule":
        other = Share.CUMULATIVE if self.share is Share.OWN else Share.OWN
        return self.model_copy(update={"share": other})

    def _needed(self, total: int) -> np.ndarray:
        """How many of `total` frames reach the thresholds of grades 1 to 3."""
        return np.searchsorted(np.arange(total + 1) / total, self.thresholds)

    def _frames_to_lower(self, stretches: Stretches, score: int) -> int:
        """Keeps each frame, in time order, that leaves every stretch under the threshold."""
        grades, length = stretches.grades, stretches.length
        counting = np.flatnonzero(grades == score if self.share is Share.OWN else grades >= score)
        room = self._needed(length)[score - 1] - 1
        rooms = [self._needed(len(places))[score - 1] - 1 for places in stretches.segments]
        segment_of = {p: n for n, places in enumerate(stretches.segments) for p in places.tolist()}
        kept: list[int] = []
        taken: Counter[int | None] = Counter()
        for place in counting.tolist() if room else ():
            segment = segment_of.get(place)
            fits_run = len(kept) < room or place - kept[-room] >= length
            if fits_run and (segment is None or taken[segment] < rooms[segment]):
                kept.append(place)
                taken[segment] += 1
        return len(counting) - len(kept)

    def frames_to_change(self, stretches: Stretches) -> tuple[int | None, int | None]:
        """The fewest frames whose regrading would lower the score, and raise it."""
        counts = stretches.counts
        totals, kinds = np.unique(counts.sum(axis=1), return_inverse=True)
        lacking = np.array(list(map(self._needed, totals)))[kinds] - self.share.frames(counts)
        score = int(self.score(counts).max())
        return (
            self._frames_to_lower(stretches, score) if score > GRADES[0] else None,
            int(lacking[:, score:].min()) if score < GRADES[-1] else None,
        )

    @property
    def percents(self) -> str:
        """The thresholds, such as "7%, 6%, 6%"."""
        return ", ".join(f"{100 * threshold:g}%" for threshold in self.thresholds)

    def explain(self) -> str:
        """The rule in plain sentences, for the terminal and the reports."""
        counted = {
            Share.OWN: "have exactly that grade",
            Share.CUMULATIVE: "have that grade or worse",
            Share.SUSTAINED: "in its worst 2 minutes or segment have that grade or worse",
        }
        origins = {
            "paper": "are the paper's, and were not calibrated for this grader",
            "given": "were given by the user",
            "calibration": "were calibrated against readers",
        }
        return (
            f"A video scores Mayo 1, 2 or 3 if enough of the informative frames "
            f"{counted[self.share]}. The thresholds for the three grades are {self.percents}. They "
            f"{origins[self.origin]}."
        )

    def describe(self) -> str:
        """The `rule` cell of scores.csv. Stored tables are compared with it, so keep its words."""
        origins = {
            "paper": "the paper's, which were fitted to another classifier",
            "given": "as given",
            "calibration": "calibrated against readers",
        }
        where = ", in the worst 2 minutes or segment" * (self.share is Share.SUSTAINED)
        return (
            f"Thresholds on the {self.share} share{where}: {self.percents} "
            f"({origins[self.origin]})."
        )


def explain_cell(cell: str) -> str:
    """A `rule` cell of scores.csv in plain sentences. One that `describe` did not write is kept."""
    thresholds = tuple(float(percent) / 100 for percent in re.findall(r"(\d+(?:\.\d+)?)%", cell))
    origins = get_args(ScoreRule.model_fields["origin"].annotation)
    rules = (
        ScoreRule().model_copy(update={"thresholds": thresholds, "share": share, "origin": origin})
        for share, origin in product(Share, origins)
    )
    return next((rule.explain() for rule in rules if rule.describe() == cell), cell)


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
