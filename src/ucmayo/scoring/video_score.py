"""Video scores as a pure function of a frame table and a rule."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from ucmayo.data.frame_table import counted
from ucmayo.rule import FIRST_ACTIVE_GRADE, GRADES, ScoreRule

STRETCH_S = 10
SHARE_COLUMNS = [f"share_{grade}" for grade in GRADES]


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds, 1), 60)
    return f"{minutes:.0f}:{rest:04.1f}".removesuffix(".0")


@dataclass(frozen=True)
class Stretch:
    start_s: float
    end_s: float
    mean_grade: float


@dataclass(frozen=True)
class VideoScore:
    """`mayo` is `None` for an ungradable video. Left-out and frozen frames enter no figure."""

    video_id: str
    mayo: int | None
    counts: tuple[int, ...]  # informative frames of each grade
    frames: int
    informative_s: float
    excluded_s: float
    frozen_s: float
    other_light_s: float
    mayo_by_other_share: int | None
    frames_to_lower: int | None
    frames_to_raise: int | None
    worst_stretch: Stretch | None
    rule: ScoreRule
    synthetic: bool
    seen_in: str  # "training" or "calibration", if the model has met this video or patient
    model_id: str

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
    def margin(self) -> str:
        """How far the score is from changing, in frames that would have to be regraded."""
        if self.mayo is None:
            return f"{self.informative_s:g} s informative; needs {self.rule.min_informative_s:g} s"
        ways = {"lower": self.frames_to_lower, "raise": self.frames_to_raise}
        return ", ".join(f"{n} to {way} it" for way, n in ways.items() if n is not None)

    @property
    def warnings(self) -> list[str]:
        """The one list that the terminal, the tables and the reports all show."""
        notes = []
        if self.mayo is None:
            notes.append(f"Ungradable, which is not Mayo 0: {self.margin}.")
        if self.borderline:
            other = self.rule.with_other_share().share
            notes.append(f"Borderline: the {other} share gives Mayo {self.mayo_by_other_share}.")
        stretch = self.worst_stretch
        if stretch and self.mayo is not None and stretch.mean_grade >= self.mayo + 0.5:
            notes.append(
                f"The 10 s from {clock(stretch.start_s)} are worse than the score (mean grade "
                f"{stretch.mean_grade:.1f}): a short severe segment, or bleeding after a biopsy."
            )
        if self.frozen_s:
            notes.append(f"{self.frozen_s:g} s were frozen. Each held picture counts once.")
        if self.other_light_s:
            notes.append(
                f"{self.other_light_s:g} s are not graded, as their colours are unlike white "
                "light: narrow-band light or dye, for example."
            )
        if self.seen_in:
            notes.append(f"This video or its patient was used in the model's {self.seen_in}.")
        return notes

    @property
    def summary(self) -> dict[str, Any]:
        head = ("video_id", "mayo", "state", "informative_fraction", "proportions", "borderline")
        values = {name: getattr(self, name) for name in head} | asdict(self)
        rule = self.rule.model_dump(mode="json")
        return values | {
            "calibrated": self.rule.calibrated,
            "rule": rule,
            "warnings": self.warnings,
        }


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


def _seconds(frames: pd.DataFrame) -> float:
    # Rounded, so that 900 frames at 30 a second are 30 s however their times were written.
    return round(float(frames["step_s"].sum()), 2)


def score_video(frames: pd.DataFrame, rule: ScoreRule, seen_in: str = "") -> VideoScore:
    """Score the rows of one video."""
    kept, left_in = counted(frames), frames[~frames["excluded"]]
    graded = kept[kept["informative"]]
    counts = np.bincount(graded["mayo"].to_numpy(int), minlength=len(GRADES))
    gradable = len(graded) > 0 and _seconds(graded) >= rule.min_informative_s
    lower, higher = rule.frames_to_change(counts) if gradable else (None, None)
    return VideoScore(
        video_id=frames["video_id"].iloc[0],
        mayo=int(rule.score(counts)) if gradable else None,
        counts=tuple(counts.tolist()),
        frames=len(kept),
        informative_s=_seconds(graded),
        excluded_s=_seconds(frames[frames["excluded"]]),
        frozen_s=_seconds(left_in[left_in["frozen"]]),
        other_light_s=_seconds(kept[kept["other_light"] & ~kept["informative"]]),
        mayo_by_other_share=int(rule.with_other_share().score(counts)) if gradable else None,
        frames_to_lower=lower,
        frames_to_raise=higher,
        worst_stretch=worst_stretch(graded),
        rule=rule,
        synthetic=bool(frames["synthetic"].any()),
        seen_in=seen_in,
        model_id=frames["model_id"].iloc[0],
    )


def score_table(scores: Iterable[VideoScore]) -> pd.DataFrame:
    """A row for each video, as `scores.csv` holds it."""
    plain = ["video_id", "mayo", "state", "borderline", "informative_fraction", "informative_s"]
    plain += ["frames_to_lower", "frames_to_raise", "synthetic", "seen_in"]
    last = ("frozen_s", "other_light_s", "model_id")
    rows = [
        [getattr(score, name) for name in plain]
        + [score.rule.calibrated, *score.proportions]
        + [getattr(score, name) for name in last]
        + [" ".join(score.warnings)]
        for score in scores
    ]
    columns = [*plain, "calibrated", *SHARE_COLUMNS, *last, "warnings"]
    table = pd.DataFrame(rows, columns=columns)
    return table.astype(dict.fromkeys(("mayo", "frames_to_lower", "frames_to_raise"), "Int64"))
