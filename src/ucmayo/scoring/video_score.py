"""Video scores as a pure function of a frame table and a rule."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from endocore.account import LeftOut
from endocore.errors import some_of
from endocore.patients.seen import Match
from endocore.video.clock import to_the_tenth
from ucmayo.data.extent import MEASURES, extent_measures
from ucmayo.data.frame_table import counted
from ucmayo.rule import GRADES, MOST_S_A_FRAME, ScoreRule, Share, Stretches
from ucmayo.scoring.pooled import is_pooled, pool
from ucmayo.scoring.severity import DIGITS, Stretch, severity_of, worst_minute, worst_stretch

SEGMENT_MIN_S = 10
SHARE_COLUMNS = [f"share_{grade}" for grade in GRADES]
ACTIVITY = ("remission", "improvement", "active disease", "active disease")
BY_ATTENTION = "Scored by a model that learnt from video scores, and weighs each frame itself."
_SEEN = {
    Match.CONTENT: "This video was used in the model's {}.",
    Match.PATIENT_ID: "A patient with the same id was used in the model's {}.",
    Match.NAME: "A video with the same name was used in the model's {}.",
}

Method = Literal["rule", "attention", "none"]


@dataclass(frozen=True)
class Segment:
    """A part of the bowel, scored as a video is, from at least 10 informative seconds.

    The fields mean what a video's do, and are the columns of `segment_scores.csv`, with
    `proportions` as `share_0` to `share_3`.
    """

    segment: str
    start_s: float
    end_s: float
    mayo: int | None
    severity: float | None
    informative_s: float
    items: dict[str, int]
    proportions: list[float] | None


@dataclass(frozen=True)
class VideoScore:
    """One video's result. Left-out and frozen frames enter no figure but their own seconds.

    `ucmayo score --json` prints a list of these, with the same names as keys. It leaves out
    `is_ungradable`, `basis` and `margin`.
    """

    video_id: str
    """The file's name without its suffix; in a folder, its path inside that folder."""
    mayo: int | None
    """The score from 0 to 3. `None` if the video is ungradable, or the model gives no Mayo
    grades."""
    severity: float | None
    """The mean expected grade of the informative frames, from 0 to 3, or their mean grade in a
    table without probabilities. An ungradable video may have one, which `trial` does not use."""
    method: Method
    """`rule` for thresholds, `attention` for a model that learnt from video scores, and `none`
    without a grader."""
    has_grades: bool
    """Whether the frames have Mayo grades."""
    items: dict[str, int]
    """With `attention`: the score of each item of the scale, and of their sum."""
    level: float | None
    """With `attention`: the Mayo score, or the sum of the items, before rounding."""
    counts: tuple[int, ...]
    """The informative frames of grades 0 to 3. `null` in JSON unless `has_grades`."""
    shares: tuple[float, ...] | None
    """With `rule`: the shares of grades 1 to 3 that were held against the thresholds."""
    decided_by: Stretch | None
    """With `rule` and a score above 0: the footage in which that grade's share is highest, from
    the first frame that counts towards it to the last."""
    frames: int
    """The sampled frames that are neither left out nor frozen."""
    informative_frames: int
    """Those of `frames` that can be graded."""
    informative_s: float
    """`informative_frames` times the sampling step, to the nearest 0.01 s."""
    excluded_s: float
    """Seconds in the ranges that were left out."""
    frozen_s: float
    """Seconds that only repeated a picture, which was held for 0.9 s or more."""
    other_light_s: float
    """Seconds that were clear, but not graded as they are unlike the video's white light."""
    doubtful_light_s: float
    """Informative seconds whose colours are unlike white light, in a video that does not show it
    to be another light. They are graded, with a warning if they are over half."""
    outside_s: float
    """Seconds that were filmed outside the body, and are never graded."""
    mayo_by_other_share: int | None
    """The score under the same thresholds and in the same stretches, if worse frames did not count
    towards a grade; under the `own` share, if they did."""
    frames_to_lower: int | None
    """The fewest informative frames that would need another grade to lower the score."""
    frames_to_raise: int | None
    """Likewise to raise it."""
    worst_stretch: Stretch | None
    """The 10 s with the highest mean grade, among those that are at least half informative."""
    worst_minute: Stretch | None
    """Likewise the 60 s with the highest severity, or all of a shorter video."""
    segments: tuple[Segment, ...]
    """The segments that were marked."""
    rule: ScoreRule
    """The rule that was applied. `null` in JSON with another method."""
    synthetic: bool
    """Whether the model or the frame table rests on generated pictures."""
    seen_in: str
    """`training` or `calibration` if the model has met this video's content, even renamed, scaled
    or encoded again. That takes `frames.provenance.json`. `(patient id only)` or `(name only)`
    follows where no more than that matches, as it may at another hospital. Else it is empty."""
    same_as: tuple[str, ...]
    """The other videos of the table that show the same recording, or a part of it."""
    model_id: str
    """Names the model's networks."""
    left_out: tuple[LeftOut, ...]
    """The sampled frames that the score does not rest on, by reason. Then the files, sheets,
    columns and rows of the call's input that were not used."""

    @property
    def informative_fraction(self) -> float | None:
        """`informative_frames` as a share of `frames`, if there are any."""
        return self.informative_frames / self.frames if self.frames else None

    @property
    def proportions(self) -> list[float] | None:
        """`counts` as shares, if any frame is graded."""
        return _proportions(self.counts)

    @property
    def extent(self) -> dict[str, float]:
        """The `worst_segment`, `segment_sum` and `extent_weighted` score of the segments that have
        a score. Empty if none has."""
        if not self.segments:
            return {}
        items = [item for one in self.segments for item in one.items]
        scale = items[-1] if items and "mayo" not in items else "mayo"
        found = extent_measures(segment_table([self]), scale, ["video_id"]).round(DIGITS)
        return {str(name): value for name, values in found.items() for value in values}

    @property
    def borderline(self) -> bool:
        """Whether the score differs from `mayo_by_other_share`."""
        return self.method == "rule" and self.mayo != self.mayo_by_other_share

    @property
    def calibrated(self) -> bool:
        """Whether the thresholds are other than the paper's."""
        return self.method == "rule" and self.rule.calibrated

    @property
    def is_ungradable(self) -> bool:
        """Whether too little footage was informative for a score."""
        return self.method != "none" and self.mayo is None and not self.items

    @property
    def activity(self) -> str:
        """As trials name it: `remission` (Mayo 0), `improvement` (Mayo 1) or `active disease`.
        Without a score it is `ungradable`, or `ungraded` if the model gives no Mayo grades."""
        if self.mayo is None:
            return "ungradable" if self.is_ungradable else "ungraded"
        return ACTIVITY[self.mayo]

    @property
    def basis(self) -> str:
        """How the frames became a score."""
        return {"rule": self.rule.describe(), "attention": BY_ATTENTION, "none": ""}[self.method]

    @property
    def margin(self) -> str:
        """How far the score is from changing, in frames that would have to be regraded."""
        if self.is_ungradable:
            least_s = self.rule.min_informative_s
            if self.informative_frames and self.informative_s >= least_s:
                least = _least_frames(least_s)
                return f"it needs {least} informative frames, and has {self.informative_frames}"
            return f"it needs {least_s:g} informative seconds, and has {self.informative_s:g}"
        ways = {"lower": self.frames_to_lower, "raise": self.frames_to_raise}
        return ", ".join(f"{n} to {way} it" for way, n in ways.items() if n is not None)

    @property
    def warnings(self) -> list[str]:
        """The one list that the terminal, the tables and the reports all show."""
        notes = []
        if self.is_ungradable:
            zero = "Mayo 0" if self.has_grades else "a score of 0"
            notes.append(
                f"Too little of this video can be graded: {self.margin}. This does not mean {zero}."
            )
        if self.borderline:
            counted = "also counted" if self.rule.share is Share.OWN else "did not count"
            notes.append(
                f"Borderline: it would be Mayo {self.mayo_by_other_share} if worse frames "
                f"{counted} towards a grade."
            )
        stretch = self.worst_stretch
        if stretch and self.mayo is not None and stretch.mean_grade >= self.mayo + 0.5:
            notes.append(
                f"The 10 s from {to_the_tenth(stretch.start_s)} are worse than the score (mean "
                f"grade {stretch.mean_grade:.1f}). This may be a short severe segment, or bleeding "
                "after a biopsy."
            )
        if self.frozen_s:
            notes.append(f"{self.frozen_s:g} s were frozen. Each frozen picture counts only once.")
        if self.outside_s:
            notes.append(f"{self.outside_s:g} s are outside the body, and are not graded.")
        if self.other_light_s:
            notes.append(
                f"{self.other_light_s:g} s are not graded, as they are unlike this video's white "
                "light: narrow-band light or dye, for example."
            )
        if self.doubtful_light_s > self.informative_s / 2:
            notes.append(
                f"{self.doubtful_light_s:g} s may not be in white light, but were graded. Check "
                "them, and leave out narrow-band light or dye with --exclude."
            )
        if self.seen_in:
            use = self.seen_in.partition(" (")[0]
            notes.append(_SEEN[Match.of(self.seen_in)].format(use))
        if self.same_as:
            notes.append(f"Shows the same recording as {some_of(self.same_as)}.")
        return notes

    @property
    def summary(self) -> dict[str, Any]:
        """What `--json` prints for this video."""
        head = ["video_id", "mayo", "severity", "activity", "informative_fraction"]
        head += ["proportions", "borderline", "calibrated", "extent", "warnings"]
        values = {name: getattr(self, name) for name in head} | asdict(self)
        values["rule"] = self.rule.model_dump(mode="json") if self.method == "rule" else None
        return values | ({} if self.has_grades else {"counts": None})


def _seconds(frames: pd.DataFrame, chosen: np.ndarray | slice = slice(None)) -> float:
    # Rounded, so that 900 frames at 30 a second are 30 s however their times were written.
    return round(float(frames["step_s"].to_numpy()[chosen].sum()), 2)


def informative_rows(frames: pd.DataFrame) -> pd.DataFrame:
    """The rows that a score rests on."""
    kept = counted(frames)
    return kept[kept["informative"]]


def _with_grades(informative: pd.DataFrame) -> pd.DataFrame:
    grades = informative["mayo"]
    return informative[grades.notna()] if grades.hasnans else informative


def _counts(informative: pd.DataFrame) -> np.ndarray:
    return np.bincount(_with_grades(informative)["mayo"].to_numpy(int), minlength=len(GRADES))


def _proportions(counts: Iterable[int]) -> list[float] | None:
    numbers = list(map(int, counts))
    return [count / sum(numbers) for count in numbers] if any(numbers) else None


def _least_frames(least_s: float) -> int:
    return max(1, math.ceil(least_s / MOST_S_A_FRAME))


def is_enough(informative: pd.DataFrame, least_s: float) -> bool:
    """Whether these rows are the footage that a score needs."""
    return len(informative) >= _least_frames(least_s) and _seconds(informative) >= least_s


def _segment_least_s(rule: ScoreRule) -> float:
    return min(SEGMENT_MIN_S, rule.min_informative_s)


def _stretches(graded: pd.DataFrame, rule: ScoreRule, share: Share) -> Stretches:
    marks = graded.groupby("segment").indices if "segment" in graded else {}
    segments = [
        places
        for name, places in marks.items()
        if name and is_enough(graded.iloc[places], _segment_least_s(rule))
    ]
    return Stretches.of(share, graded["mayo"].to_numpy(int), graded["step_s"].mean(), segments)


def stretches_of(frames: pd.DataFrame, rule: ScoreRule, share: Share) -> Stretches:
    """Where `share` is taken in one video's rows. `rule` says which segments are long enough."""
    return _stretches(_with_grades(informative_rows(frames)), rule, share)


def _deciding(graded: pd.DataFrame, stretches: Stretches, share: Share, mayo: int) -> Stretch:
    highest = int(share.of(stretches.counts)[:, mayo - 1].argmax())
    rows = graded.iloc[stretches.places(highest)]
    towards = rows[rows["mayo"] == mayo if share is Share.OWN else rows["mayo"] >= mayo]
    start_s, last = float(towards["time_s"].iloc[0]), towards.iloc[-1]
    mean = rows["mayo"][rows["time_s"].between(start_s, last["time_s"])].mean()
    end_s = round(float(last["time_s"] + last["step_s"]), DIGITS)
    return Stretch(start_s, end_s, round(float(mean), DIGITS))


def _verdict(
    informative: pd.DataFrame, rule: ScoreRule, least_s: float
) -> tuple[int | None, dict[str, int], float | None]:
    """The Mayo score, and a video model's items and level."""
    if not is_enough(informative, least_s):
        return None, {}, None
    if pooled := pool(informative):
        *_, level = pooled.levels.values()
        return pooled.scores.get("mayo"), pooled.scores, round(level, DIGITS)
    if (graded := _with_grades(informative)).empty:
        return None, {}, None
    return int(rule.score(_stretches(graded, rule, rule.share).counts).max()), {}, None


def _segments(frames: pd.DataFrame, rule: ScoreRule) -> Iterable[Segment]:
    marked = frames[frames["segment"].fillna("") != ""]
    for name, rows in marked.groupby("segment", sort=False):
        informative, last = informative_rows(rows), rows.iloc[-1]
        mayo, items, _ = _verdict(informative, rule, _segment_least_s(rule))
        span = float(rows["time_s"].iloc[0]), round(float(last["time_s"] + last["step_s"]), DIGITS)
        severity, shares = (
            severity_of(_with_grades(informative)),
            _proportions(_counts(informative)),
        )
        yield Segment(str(name), *span, mayo, severity, _seconds(informative), items, shares)


def _frames_left_out(frames: pd.DataFrame) -> Iterator[LeftOut]:
    """Each frame that is not graded, under the first reason that applies."""
    rejected, remaining = ~frames["informative"].to_numpy(bool), np.ones(len(frames), bool)
    for reason, marks in {
        "in an excluded range": frames["excluded"].to_numpy(bool),
        "outside the body": frames["outside"].to_numpy(bool),
        "repeats of a frozen picture": frames["frozen"].to_numpy(bool),
        "not in white light": frames["other_light"].to_numpy(bool) & rejected,
        "not informative": rejected,
    }.items():
        if count := int((marks & remaining).sum()):
            yield LeftOut("frame", (), count, reason)
        remaining &= ~marks


def score_video(
    frames: pd.DataFrame, rule: ScoreRule, seen_in: str = "", same_as: Sequence[str] = ()
) -> VideoScore:
    """Score the rows of one video."""
    kept = counted(frames)
    is_informative, other_light = (kept[n].to_numpy(bool) for n in ("informative", "other_light"))
    excluded, frozen, outside = (
        frames[n].to_numpy(bool) for n in ("excluded", "frozen", "outside")
    )
    informative = kept[is_informative]
    graded, counts = _with_grades(informative), _counts(informative)
    has_grades = not ("ungraded" in frames and frames["ungraded"].all())
    method: Method = "attention" if is_pooled(frames) else "rule" if has_grades else "none"
    mayo, items, level = _verdict(informative, rule, rule.min_informative_s)
    by_rule = method == "rule" and mayo is not None
    stretches = _stretches(graded, rule, rule.share)
    other = rule.with_other_share().score(stretches.counts).max()
    lower, higher = rule.frames_to_change(stretches) if by_rule else (None, None)
    return VideoScore(
        video_id=frames["video_id"].iloc[0],
        mayo=mayo,
        severity=severity_of(graded),
        method=method,
        has_grades=has_grades,
        items=items,
        level=level,
        counts=tuple(counts.tolist()),
        shares=tuple(stretches.shares(rule.share).tolist()) if by_rule else None,
        decided_by=_deciding(graded, stretches, rule.share, mayo) if by_rule and mayo else None,
        frames=len(kept),
        informative_frames=len(informative),
        informative_s=_seconds(informative),
        excluded_s=_seconds(frames, excluded),
        frozen_s=_seconds(frames, frozen & ~excluded & ~outside),
        doubtful_light_s=_seconds(informative, informative["doubtful_light"].to_numpy(bool)),
        outside_s=_seconds(frames, outside & ~excluded),
        other_light_s=_seconds(kept, other_light & ~is_informative),
        mayo_by_other_share=int(other) if by_rule else None,
        frames_to_lower=lower,
        frames_to_raise=higher,
        worst_stretch=worst_stretch(graded),
        worst_minute=worst_minute(graded, frames),
        segments=tuple(_segments(frames, rule)) if "segment" in frames else (),
        rule=rule,
        synthetic=bool(frames["synthetic"].any()),
        seen_in=seen_in,
        same_as=tuple(same_as),
        model_id=frames["model_id"].iloc[0],
        left_out=tuple(_frames_left_out(frames)),
    )


def _whole(table: pd.DataFrame, *columns: str) -> pd.DataFrame:
    return table.astype(dict.fromkeys(["mayo", *columns], "Int64"))


def score_table(scores: Iterable[VideoScore]) -> pd.DataFrame:
    """A row for each video, as `scores.csv` holds it."""
    scores = list(scores)
    margins = ["frames_to_lower", "frames_to_raise"]
    columns = ["video_id", "mayo", "borderline", "informative_fraction", "informative_s"]
    columns += [*margins, "synthetic", "seen_in", "calibrated", *SHARE_COLUMNS, "severity"]
    columns += ["worst_minute_start_s", "worst_minute_severity", "activity", "level"]
    items = list(dict.fromkeys(item for s in scores for item in s.items if item != "mayo"))
    columns += [
        *items,
        *(MEASURES if any(score.segments for score in scores) else ()),
        "frozen_s",
        "other_light_s",
        "doubtful_light_s",
        "outside_s",
        "model_id",
        "rule",
        "thresholds_from",
        "warnings",
    ]

    def row(score: VideoScore) -> dict[str, Any]:
        cells = {name: getattr(score, name, None) for name in columns} | score.items | score.extent
        cells |= {
            "rule": score.basis,
            "thresholds_from": score.rule.origin * (score.method == "rule"),
        }
        if score.proportions:
            cells |= zip(SHARE_COLUMNS, score.proportions, strict=True)
        if minute := score.worst_minute:
            cells["worst_minute_start_s"] = minute.start_s
            cells["worst_minute_severity"] = minute.mean_grade
        return cells | {"warnings": " ".join(score.warnings)}

    table = pd.DataFrame(list(map(row, scores)), columns=columns)
    fractions = [
        *SHARE_COLUMNS,
        "informative_fraction",
        "severity",
        "level",
        *table.filter(like="worst_minute"),
    ]
    return _whole(table, *margins, *items).astype(dict.fromkeys(fractions, float))


def segment_table(scores: Iterable[VideoScore]) -> pd.DataFrame:
    """A row for each segment of each video, as `segment_scores.csv` holds it."""
    found = [(score, segment) for score in scores for segment in score.segments]
    items = list(dict.fromkeys(item for _, s in found for item in s.items if item != "mayo"))
    rows = [
        {"video_id": score.video_id}
        | vars(one)
        | one.items
        | dict(zip(SHARE_COLUMNS, one.proportions or (), strict=False))
        for score, one in found
    ]
    columns = ["video_id", "segment", "start_s", "end_s", "mayo", "severity", "informative_s"]
    return _whole(pd.DataFrame(rows, columns=[*columns, *items, *SHARE_COLUMNS]), *items)
