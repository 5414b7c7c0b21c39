"""Rows and wording that the reports and the terminal share."""

from collections.abc import Mapping, Sequence

import pandas as pd

from endocore.stats import Estimate
from ucmayo.agreement import Agreement
from ucmayo.scoring import VideoScore

Rows = list[list[str]]


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds, 1), 60)
    return f"{minutes:.0f}:{rest:04.1f}".removesuffix(".0")


def heading(column: str) -> str:
    return column.upper() if column == "auc" else column.replace("_", " ").capitalize()


def text_table(table: pd.DataFrame) -> tuple[list[str], Rows]:
    def cell(value: object) -> str:
        return "" if pd.isna(value) else f"{value:.3f}" if isinstance(value, float) else str(value)

    rows = [list(map(cell, row)) for row in table.astype(object).to_numpy()]
    return list(map(heading, table.columns)), rows


def agreement_table(agreements: Mapping[str, Agreement]) -> tuple[list[str], Rows]:
    header = ["", "Count", "Quadratic kappa", "Linear kappa", "Exact", "Within one", "Remission"]
    return header, [
        [name, str(one.count), one.kappa_quadratic.text(3), one.kappa_linear.text(3)]
        + [share.percent() for share in (one.exact, one.within_one, one.remission_accuracy)]
        for name, one in agreements.items()
    ]


def percent(share: float) -> str:
    return f"{share:.1%}"


def verdict(score: VideoScore) -> str:
    return "Ungradable" if score.mayo is None else f"Mayo {score.mayo}"


def margin(score: VideoScore) -> str:
    """How far the score is from changing, in frames that would have to be regraded."""
    if score.mayo is None:
        return f"{score.informative_s:g} s informative; needs {score.rule.min_informative_s:g} s"
    ways = {"lower": score.frames_to_lower, "raise": score.frames_to_raise}
    return ", ".join(f"{frames} to {way} it" for way, frames in ways.items() if frames is not None)


def score_notes(score: VideoScore) -> list[str]:
    notes = []
    if score.mayo is None:
        notes.append(f"Ungradable, which is not Mayo 0: {margin(score)}.")
    if score.borderline:
        other = score.rule.with_other_share().share
        notes.append(f"Borderline: the {other} share gives Mayo {score.mayo_by_other_share}.")
    stretch = score.worst_stretch
    if stretch and score.mayo is not None and stretch.mean_grade >= score.mayo + 0.5:
        notes.append(
            f"The 10 s from {clock(stretch.start_s)} are worse than the score (mean grade "
            f"{stretch.mean_grade:.1f}): a short severe segment, or bleeding after a biopsy."
        )
    if score.seen_in:
        notes.append(f"A video of this name was used in the model's {score.seen_in}.")
    return notes


def scores_table(scores: Sequence[VideoScore]) -> tuple[list[str], Rows]:
    header = ["Video", "Score", "State", "Informative", "Mayo 0 / 1 / 2 / 3", "Frames to change"]
    return header, [
        [
            score.video_id,
            verdict(score) + (" (borderline)" if score.borderline else ""),
            score.state,
            percent(score.informative_fraction),
            " / ".join(map(percent, score.proportions)),
            "" if score.mayo is None else margin(score),
        ]
        for score in scores
    ]


def grades_table(grades: Sequence[Mapping[str, Estimate]]) -> tuple[list[str], Rows]:
    return ["Grade", "Sensitivity", "Specificity", "Accuracy", "AUC, this grade or worse"], [
        [f"Mayo {grade}"]
        + [rates[name].percent() for name in ("sensitivity", "specificity", "accuracy")]
        + [rates["auc_at_or_above"].text(3)]
        for grade, rates in enumerate(grades)
    ]
