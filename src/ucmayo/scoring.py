"""Video scores as a pure function of a frame table and a rule."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from ucmayo.rule import FIRST_ACTIVE_GRADE, GRADES, ScoreRule

STRETCH_S = 10
SHARE_COLUMNS = [f"share_{grade}" for grade in GRADES]


@dataclass(frozen=True)
class Stretch:
    start_s: float
    end_s: float
    mean_grade: float


@dataclass(frozen=True)
class VideoScore:
    """`mayo` is `None` for an ungradable video. Frames that were left out enter no figure."""

    video_id: str
    mayo: int | None
    counts: tuple[int, ...]  # informative frames of each grade
    frames: int
    informative_s: float
    excluded_s: float
    mayo_by_other_share: int | None
    frames_to_lower: int | None
    frames_to_raise: int | None
    worst_stretch: Stretch | None
    rule: ScoreRule
    synthetic: bool
    seen_in: str  # "training" or "calibration", if the model has met a video of this name

    @property
    def informative_fraction(self) -> float:
        return sum(self.counts) / max(self.frames, 1)

    @property
    def proportions(self) -> list[float]:
        return [count / max(sum(self.counts), 1) for count in self.counts]

    @property
    def borderline(self) -> bool:
        return self.mayo != self.mayo_by_other_share

    @property
    def state(self) -> str:
        if self.mayo is None:
            return "ungradable"
        return "active disease" if self.mayo >= FIRST_ACTIVE_GRADE else "remission"

    @property
    def summary(self) -> dict[str, Any]:
        head = ("video_id", "mayo", "state", "informative_fraction", "proportions", "borderline")
        values = {name: getattr(self, name) for name in head} | asdict(self)
        rule = self.rule.model_dump(mode="json")
        return values | {"calibrated": self.rule.calibrated, "rule": rule}


def worst_stretch(graded: pd.DataFrame) -> Stretch | None:
    """The 10 seconds with the highest mean grade, among those at least half informative."""
    times = graded["time_s"].to_numpy()
    starts = np.arange(len(times))
    # Half a step keeps a timestamp's jitter from adding a frame to the window.
    ends = np.searchsorted(times, times + STRETCH_S - graded["step_s"].to_numpy() / 2).clip(
        starts + 1
    )

    def window_sums(column: str) -> np.ndarray:
        running = np.concatenate([[0], graded[column].to_numpy(float).cumsum()])
        return running[ends] - running[starts]

    means, covered = window_sums("mayo") / (ends - starts), window_sums("step_s").round(2)
    candidates = np.flatnonzero(covered >= STRETCH_S / 2)
    if not len(candidates):
        return None
    best = candidates[np.lexsort((-covered[candidates], -means[candidates]))[0]]
    return Stretch(float(times[best]), float(times[best] + STRETCH_S), float(means[best]))


def score_video(frames: pd.DataFrame, rule: ScoreRule, seen_in: str = "") -> VideoScore:
    """Score the rows of one video."""
    excluded, steps = frames["excluded"].to_numpy(), frames["step_s"].to_numpy()
    used = frames["informative"].to_numpy() & ~excluded
    graded = frames[["time_s", "step_s", "mayo"]][used]
    counts = np.bincount(graded["mayo"].to_numpy(int), minlength=len(GRADES))
    # Rounded, so that 900 frames at 30 a second are 30 s however their times were written.
    informative_s = round(float(steps[used].sum()), 2)
    gradable = used.any() and informative_s >= rule.min_informative_s
    lower, higher = rule.frames_to_change(counts) if gradable else (None, None)
    return VideoScore(
        video_id=frames["video_id"].iloc[0],
        mayo=int(rule.score(counts)) if gradable else None,
        counts=tuple(counts.tolist()),
        frames=int((~excluded).sum()),
        informative_s=informative_s,
        excluded_s=round(float(steps[excluded].sum()), 2),
        mayo_by_other_share=int(rule.with_other_share().score(counts)) if gradable else None,
        frames_to_lower=lower,
        frames_to_raise=higher,
        worst_stretch=worst_stretch(graded),
        rule=rule,
        synthetic=bool(frames["synthetic"].any()),
        seen_in=seen_in,
    )


def score_table(scores: Iterable[VideoScore]) -> pd.DataFrame:
    """A row for each video, as `scores.csv` holds it."""
    plain = ("video_id", "mayo", "state", "borderline", "informative_fraction", "informative_s")
    last = ("frames_to_lower", "frames_to_raise", "synthetic", "seen_in")
    rows = [
        [getattr(score, name) for name in (*plain, *last)]
        + [score.rule.calibrated, *score.proportions]
        for score in scores
    ]
    table = pd.DataFrame(rows, columns=[*plain, *last, "calibrated", *SHARE_COLUMNS])
    return table.astype(dict.fromkeys(("mayo", "frames_to_lower", "frames_to_raise"), "Int64"))
