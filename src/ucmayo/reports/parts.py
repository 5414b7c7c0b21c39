"""Rows and wording that the reports and the terminal share."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import TYPE_CHECKING

import pandas as pd

from endocore.video.clock import to_the_tenth
from ucmayo.data.extent import MEASURES
from ucmayo.scoring.severity import Stretch
from ucmayo.scoring.video_score import Segment, VideoScore

if TYPE_CHECKING:
    from ucmayo.training.study import HeldOut

Rows = list[list[str]]


def heading(column: str) -> str:
    return column.upper() if column == "auc" else column.replace("_", " ").capitalize()


def text_table(table: pd.DataFrame) -> tuple[list[str], Rows]:
    def cell(value: object) -> str:
        return "" if pd.isna(value) else f"{value:.3f}" if isinstance(value, float) else str(value)

    rows = [list(map(cell, row)) for row in table.astype(object).to_numpy()]
    return list(map(heading, table.columns)), rows


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"


def span(stretch: Stretch | Segment) -> str:
    return f"{to_the_tenth(stretch.start_s)} to {to_the_tenth(stretch.end_s)}"


def _severity(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}"


def verdict(score: VideoScore | Segment) -> str:
    if score.mayo is not None:
        return f"Mayo {score.mayo}"
    if score.items:
        *_, (scale, total) = score.items.items()
        return f"{scale.upper()} {total}"
    return "Not graded" if getattr(score, "method", "") == "none" else "Ungradable"


def explain_basis(score: VideoScore) -> str:
    """How the frames became a score, for a reader. Empty if the model gives no grades."""
    return score.rule.explain() if score.method == "rule" else score.basis


def without_empty_columns(header: list[str], rows: Rows) -> tuple[list[str], Rows]:
    used = [any(row[place] for row in rows) for place in range(len(header))]
    return list(compress(header, used)), [list(compress(row, used)) for row in rows]


def scores_table(scores: Sequence[VideoScore]) -> tuple[list[str], Rows]:
    header = ["Video", "Score", "Activity", "Severity", "Worst minute", "Informative"]
    header += ["Mayo 0 / 1 / 2 / 3", "Frames to regrade", "Warnings"]
    rows = [
        [
            score.video_id,
            verdict(score),
            "" if score.mayo is None else score.activity,
            _severity(score.severity),
            _severity(score.worst_minute.mean_grade if score.worst_minute else None),
            percent(score.informative_fraction),
            " / ".join(map(percent, score.proportions or ())),
            "" if score.mayo is None else score.margin,
            " ".join(score.warnings),
        ]
        for score in scores
    ]
    return without_empty_columns(header, rows)


def segments_table(score: VideoScore) -> tuple[list[str], Rows]:
    rows = [
        [
            one.segment,
            span(one),
            verdict(one) * (score.method != "none"),
            _severity(one.severity),
            f"{one.informative_s:g} s",
        ]
        for one in score.segments
    ]
    return without_empty_columns(["Segment", "Time", "Score", "Severity", "Informative"], rows)


def extent_line(score: VideoScore) -> str:
    """The measures of extent as a sentence, or "" without any."""
    figures = ", ".join(f"{MEASURES[name]} {value:.4g}" for name, value in score.extent.items())
    return figures and f"{figures.capitalize()}."


def score_lines(score: VideoScore) -> list[str]:
    """A video in the terminal."""
    activity = "" if score.mayo is None else f", {score.activity}"
    lines = [f"Informative: {percent(score.informative_fraction)}."]
    if score.proportions:
        lines[0] += f" Mayo 0/1/2/3: {' / '.join(map(percent, score.proportions))}."
    if len(score.items) > 1:
        lines.append(", ".join(f"{item} {value}" for item, value in score.items.items()) + ".")
    if score.severity is not None:
        minute = score.worst_minute
        worst = f" Worst minute: {minute.mean_grade:.2f}, {span(minute)}." if minute else ""
        lines.append(f"Severity: {score.severity:.2f}.{worst}")
    if score.decided_by:
        lines.append(f"Decided by the frames from {span(score.decided_by)}.")
    if score.mayo is not None and score.margin:
        lines.append(f"Frames that would have to be regraded: {score.margin}.")
    for one in score.segments:
        figures = [] if score.method == "none" else [verdict(one)]
        figures += [] if one.severity is None else [f"severity {one.severity:.2f}"]
        lines.append(f"{one.segment}: {', '.join([*figures, f'{one.informative_s:g} s'])}.")
    lines += filter(None, [extent_line(score)])
    head = f"{score.video_id}: {verdict(score)}{activity}" + " (synthetic)" * score.synthetic
    return [head, *(f"  {line}" for line in lines + score.warnings)]


def findings_tables(name: str, found: "HeldOut") -> Iterator[tuple[str, list[str], Rows]]:
    """The main figures of a classifier, each table with its title."""
    made_up = ", on stills and degraded copies of them" * found.on_degraded
    for kind, table in found.tables.items():
        brief = [
            table.columns[0],
            "score",
            "kappa",
            "accuracy",
            "sensitivity",
            "specificity",
            "auc",
        ]
        yield f"`{name}`, {kind.replace('_', ' ')}{made_up}", *text_table(table.filter(brief))
