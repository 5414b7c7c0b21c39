"""Rows and wording that the reports and the terminal share."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from endocore.stats import Estimate
from ucmayo.evaluation.ablation import Arm
from ucmayo.evaluation.agreement import Agreement
from ucmayo.scoring.video_score import VideoScore

if TYPE_CHECKING:
    from ucmayo.training.study import Findings

Rows = list[list[str]]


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


def scores_table(scores: Sequence[VideoScore]) -> tuple[list[str], Rows]:
    header = [
        "Video",
        "Score",
        "State",
        "Informative",
        "Mayo 0 / 1 / 2 / 3",
        "Frames to change",
        "Warnings",
    ]
    return header, [
        [
            score.video_id,
            verdict(score),
            score.state,
            percent(score.informative_fraction),
            " / ".join(map(percent, score.proportions)),
            "" if score.mayo is None else score.margin,
            " ".join(score.warnings),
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


def comparison_table(arms: Mapping[str, Arm]) -> tuple[list[str], Rows]:
    return ["", "Videos", "Exact", "Quadratic kappa", "Change in kappa"], [
        [
            name,
            str(one.count),
            one.exact.percent(),
            one.kappa_quadratic.text(),
            arm.kappa_change.text(),
        ]
        for name, arm in arms.items()
        for one in [arm.agreement]
    ]


def findings_tables(name: str, found: "Findings") -> Iterator[tuple[str, list[str], Rows]]:
    """The main figures of a classifier, each table with its title."""
    made_up = ", on stills and degraded copies of them" * found.on_degraded
    for kind, table in found.tables.items():
        brief = [table.columns[0], "kappa", "accuracy", "sensitivity", "specificity", "auc"]
        yield f"`{name}`, {kind.replace('_', ' ')}{made_up}", *text_table(table.filter(brief))
