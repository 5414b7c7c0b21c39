"""The reports of `eval` and `compare`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from endocore.report import GREY, drawing, figure_uri, save_figure, write_report
from endocore.stats import roc_curve
from ucmayo.data.origins import path_from
from ucmayo.evaluation.ablation import Ablation
from ucmayo.evaluation.validation import Validation, evidence
from ucmayo.reports.parts import agreement_table, disagreements_table, grades_table
from ucmayo.reports.score import video_folder
from ucmayo.rule import GRADES

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def roc_figure(evaluation: Validation) -> "Figure":
    videos = evaluation.videos
    with drawing(4.6, 4.2) as (figure, axes):
        axes.plot([0, 1], [0, 1], ":", color=GREY)
        for grade in GRADES[1:]:
            if (area := evaluation.grades[grade]["auc_at_or_above"].value) is not None:
                false, true = roc_curve(videos["reader"] >= grade, evidence(videos, grade))
                axes.plot(false, true, label=f"Mayo {grade} or worse (AUC {area:.2f})")
        axes.set(
            xlabel="1 − specificity", ylabel="Sensitivity", title="Synthetic" * evaluation.synthetic
        )
        if len(axes.lines) > 1:
            axes.legend(loc="lower right")
    return figure


def report_links(scored: Path, out: Path, evaluation: Validation) -> list[str]:
    """From `out` to each disagreement's own report in the folder `scored`, or "" without one."""
    names = evaluation.disagreements["video_id"]
    pages = (video_folder(scored, name).resolve() / "report.html" for name in names)
    return [quote(path_from(out, page)) if page.is_file() else "" for page in pages]


def write_evaluation_report(out: Path, evaluation: Validation, links: Sequence[str]) -> None:
    header, rows = disagreements_table(evaluation.disagreements)
    videos, agreement = evaluation.videos, evaluation.agreement
    save_figure(roc_figure(evaluation), out / "roc")
    write_report(
        out / "report.html",
        "ucmayo",
        "evaluation.html",
        title="Agreement with readers",
        subtitle=evaluation.rule.describe() if evaluation.rule else "",
        synthetic=evaluation.synthetic,
        evaluation=evaluation,
        tiles=[
            ("Videos", agreement.count, f"{videos['patient_id'].nunique()} patients"),
            ("Quadratic kappa", *_split(agreement.kappa_quadratic.text())),
            ("Exact agreement", *_split(agreement.exact.percent())),
            ("Improvement or not", *_split(agreement.remission_accuracy.percent())),
        ],
        agreement=agreement_table(evaluation.agreements),
        grades=grades_table(evaluation.grades),
        header=header,
        disagreements=list(zip(links, rows, strict=True)),
        roc=figure_uri(out / "roc.svg"),
    )


def _split(estimate: str) -> tuple[str, str]:
    value, _, interval = estimate.partition(" ")
    return value, interval and f"95% interval {interval.strip('()')}"


def write_comparison_report(out: Path, comparison: Ablation) -> None:
    write_report(
        out / "report.html",
        "ucmayo",
        "comparison.html",
        title="The informative filter and the sampling rate",
        subtitle=comparison.rule.describe() if comparison.rule else "",
        synthetic=comparison.synthetic,
        comparison=comparison,
        agreement=agreement_table({name: arm.agreement for name, arm in comparison.arms.items()}),
    )
