"""Agreement with readers, as the terminal, the reports and a paper print it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from endocore.stats import Estimate
from endocore.video.clock import to_the_tenth
from ucmayo.evaluation.ablation import Arm
from ucmayo.evaluation.agreement import Agreement
from ucmayo.evaluation.validation import Validation
from ucmayo.reports.parts import Rows, without_empty_columns
from ucmayo.scoring.video_score import SHARE_COLUMNS

Table = tuple[list[str], Rows]


def _counted(share: Estimate, total: int) -> str:
    """Returns such as "40/51, 78.4% (65.4–87.5)"."""
    if share.value is None:
        return "n/a"
    return f"{round(share.value * total)}/{total}, {share.percent()}"


def agreement_table(agreements: Mapping[str, Agreement], with_counts: bool = False) -> Table:
    header = [
        "",
        "Count",
        "Quadratic kappa",
        "Linear kappa",
        "Exact agreement",
        "Within one point",
        "Agree on improvement",
    ]
    return header, [
        [name, str(one.count), one.kappa_quadratic.text(3), one.kappa_linear.text(3)]
        + [
            _counted(share, one.count) if with_counts else share.percent()
            for share in (one.exact, one.within_one, one.improvement)
        ]
        for name, one in agreements.items()
    ]


def confusion_table(matrix: np.ndarray, label: str, corner: str) -> Table:
    names = [f"{label} {score}" for score in range(len(matrix))]
    return [corner, *names], [[n, *map(str, row)] for n, row in zip(names, matrix, strict=True)]


def grades_table(evaluation: Validation) -> Table:
    total, read_as = evaluation.agreement.count, evaluation.agreement.confusion.sum(axis=1)
    return ["Grade", "Sensitivity", "Specificity", "Accuracy", "AUC, this grade or worse"], [
        [
            f"{evaluation.scale.label} {grade}",
            _counted(rates["sensitivity"], read_as[grade]),
            _counted(rates["specificity"], total - read_as[grade]),
            _counted(rates["accuracy"], total),
            rates["auc_at_or_above"].text(3),
        ]
        for grade, rates in enumerate(evaluation.grades)
    ]


def disagreements_table(evaluation: Validation) -> Table:
    """Returns each disagreement with its evidence, as far as the automatic scores hold it."""
    score = evaluation.scale.total

    def cells(video: dict[str, Any]) -> list[str]:
        def shown(name: str, form: str, *more: str) -> str:
            values = [video.get(one) for one in (name, *more)]
            return "" if any(map(pd.isna, values)) else form.format(*values)

        way = "lower" if video[score] > video["reader"] else "raise"
        start_s = video["worst_minute_start_s"]
        return [
            video["video_id"],
            str(video["reader"]),
            str(video[score]),
            shown("first_reader", "{} and {}", "second_reader"),
            shown("severity", "{:.2f}"),
            shown("level", "{:.2f}"),
            shown("share_0", " / ".join(["{:.0%}"] * 4), *SHARE_COLUMNS[1:]),
            shown(f"frames_to_{way}", f"{{}} to {way} it"),
            ""
            if pd.isna(start_s)
            else shown("worst_minute_severity", f"{{:.2f}} from {to_the_tenth(start_s)}"),
        ]

    header = ["Video", evaluation.reference.capitalize(), "Automatic", "Two readers", "Severity"]
    header += ["Level", "Mayo 0 / 1 / 2 / 3", "Frames to regrade", "Worst minute"]
    rows = list(map(cells, evaluation.disagreements.to_dict("records")))
    return without_empty_columns(header, rows)


def worth_sentences(evaluation: Validation) -> list[str]:
    """Returns how the model does beside two readers, and what it would save as the second."""
    lines = []
    if (kappas := evaluation.beside_readers) and (between := evaluation.between_readers):
        lines.append(
            f"On the {between.count} videos that two readers scored, the model's quadratic kappa "
            f"with a reader is {kappas['model'].text(3)}, and the two readers' kappa with each "
            f"other is {kappas['readers'].text(3)}. The difference is "
            f"{kappas['difference'].text(3)}."
        )
    if second := evaluation.second_reader:
        lines.append(
            f"As second reader, the model would save {second.reads_saved} of {second.human_reads} "
            f"human reads, {second.saved_share.percent()}, and change {second.scores_changed} of "
            f"{second.videos} final scores, {second.changed_share.percent()}."
        )
    return lines


def comparison_table(arms: Mapping[str, Arm]) -> Table:
    return ["", "Videos", "Exact agreement", "Quadratic kappa", "Change in kappa"], [
        [
            name,
            str(arm.agreement.count),
            _counted(arm.agreement.exact, arm.agreement.count),
            arm.agreement.kappa_quadratic.text(),
            arm.kappa_change.text(),
        ]
        for name, arm in arms.items()
    ]
