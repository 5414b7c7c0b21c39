"""The reports of `eval` and `compare`, with their tables as files for a paper."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from endocore.io.files import write_text
from endocore.procedures.recording import path_from
from endocore.report import (
    GREY,
    drawing,
    figure_uri,
    latex_table,
    markdown_table,
    save_figure,
    write_report,
)
from endocore.stats import roc_curve
from ucmayo.evaluation.ablation import Ablation
from ucmayo.evaluation.validation import Validation, evidence
from ucmayo.reports.agreement_tables import (
    agreement_table,
    comparison_table,
    confusion_table,
    disagreements_table,
    grades_table,
    worth_sentences,
)
from ucmayo.reports.parts import Rows
from ucmayo.reports.score import video_folder

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_INTERVALS = "95% intervals treat the patient as the unit."


def write_paper_tables(
    out: Path, tables: Iterable[tuple[str, list[str], Rows]], *, synthetic: bool, optimistic: bool
) -> None:
    """Writes `tables.tex` and `tables.md`. Each caption says if its figures are no fair test."""
    mark = "Synthetic. " * synthetic
    mark += (
        "Optimistic: some of these videos or patients seem to have trained or calibrated the "
        "model. " * optimistic
    )
    marked = [(mark + caption, header, rows) for caption, header, rows in tables]
    for name, form in (("tables.tex", latex_table), ("tables.md", markdown_table)):
        write_text(out / name, "\n".join(form(*table) for table in marked))


def roc_figure(evaluation: Validation) -> "Figure":
    videos, scale = evaluation.videos, evaluation.scale
    with drawing(4.6, 4.2) as (figure, axes):
        axes.plot([0, 1], [0, 1], ":", color=GREY)
        for grade, rates in enumerate(evaluation.grades):
            if (area := rates["auc_at_or_above"].value) is not None:
                false, true = roc_curve(videos["reader"] >= grade, evidence(videos, grade, scale))
                axes.plot(false, true, label=f"{scale.label} {grade} or worse (AUC {area:.2f})")
        marks = ["Synthetic"] * evaluation.synthetic + ["Optimistic"] * evaluation.optimistic
        axes.set(xlabel="1 − specificity", ylabel="Sensitivity", title=". ".join(marks))
        if len(axes.lines) > 1:
            axes.legend(loc="lower right")
    return figure


def _why_no_footage(page: Path, label: str, score: int, model_id: str) -> str:
    """Returns why a video's report does not show the footage under `score`, or "" if it does."""
    if not page.is_file():
        return "None: no report of this video lies beside the scores."
    text = page.read_text("utf-8")
    shown = re.search(rf"(?i)<b>({re.escape(label)} \d+|Ungradable|Not graded)</b>", text)
    if model_id not in text or not shown:
        return "None: its report is by another model. Run `ucmayo score` with this one."
    if shown[1].casefold() != f"{label} {score}".casefold():
        return f"None: its report shows {shown[1]}. Run `ucmayo score` with these thresholds."
    if "data:image/jpeg" not in text:
        return "None: its report has no pictures. Run `ucmayo score` on the video."
    return ""


def footage_links(scored: Path | None, out: Path, evaluation: Validation) -> list[tuple[str, str]]:
    """Returns for each disagreement a link from `out` to its report in `scored`, or why not."""
    rows, scale, links = evaluation.disagreements, evaluation.scale, []
    for name, score, model_id in rows[["video_id", scale.total, "model_id"]].to_numpy():
        if scored is None:
            links.append(("", "None: the scores came from no folder."))
            continue
        page = video_folder(scored, name).resolve() / "report.html"
        reason = _why_no_footage(page, scale.label, score, model_id)
        links.append(("" if reason else quote(path_from(out, page)), reason))
    return links


def _split(estimate: str) -> tuple[str, str]:
    value, _, interval = estimate.partition(" ")
    return value, interval and f"95% interval {interval.strip('()')}"


def write_evaluation_report(
    out: Path, evaluation: Validation, links: Sequence[tuple[str, str]]
) -> None:
    videos, agreement, label = evaluation.videos, evaluation.agreement, evaluation.scale.label
    patients, reference = videos["patient_id"].nunique(), evaluation.reference
    analysed = f"{agreement.count} videos of {patients} patients"
    tables = {
        "agreement": (
            f"Agreement on the {label} score in {analysed}. Kappa is agreement beyond chance, "
            "where 1 is perfect. To agree on improvement is to agree on whether the score is 0 or "
            f"1. {_INTERVALS}",
            *agreement_table(evaluation.agreements, with_counts=True),
        ),
        "confusion": (
            f"Videos by the {reference} (rows) and the automatic score (columns).",
            *confusion_table(agreement.confusion, label, ""),
        ),
        "grades": (
            f"How well the model tells each grade from the other grades, in {analysed}. The "
            f"{reference} is taken as the truth. {_INTERVALS}",
            *grades_table(evaluation),
        ),
    }
    marks = {"synthetic": evaluation.synthetic, "optimistic": evaluation.optimistic}
    write_paper_tables(out, tables.values(), **marks)
    save_figure(roc_figure(evaluation), out / "roc")
    header, rows = disagreements_table(evaluation)
    reasons = {reason for _, reason in links}
    write_report(
        out / "report.html",
        "ucmayo",
        "evaluation.html",
        title="Agreement with readers",
        subtitle=evaluation.rule.explain() if evaluation.rule else "",
        synthetic=evaluation.synthetic,
        evaluation=evaluation,
        analysed=analysed,
        tiles=[
            ("Videos", agreement.count, f"{patients} patients"),
            ("Quadratic kappa", *_split(agreement.kappa_quadratic.text())),
            ("Exact agreement", *_split(agreement.exact.percent())),
            ("Agreement on improvement", *_split(agreement.improvement.percent())),
        ],
        worth=worth_sentences(evaluation),
        tables=tables,
        header=header,
        disagreements=list(zip(links, rows, strict=True)),
        common_reason=min(reasons) if len(reasons) == 1 else "",
        roc=figure_uri(out / "roc.svg"),
    )


def write_comparison_report(out: Path, comparison: Ablation) -> None:
    caption = f"Agreement with readers under each way of choosing frames. {_INTERVALS}"
    write_paper_tables(
        out,
        [(caption, *comparison_table(comparison.arms))],
        synthetic=comparison.synthetic,
        optimistic=comparison.optimistic,
    )
    write_report(
        out / "report.html",
        "ucmayo",
        "comparison.html",
        title="The informative filter and the sampling rate",
        subtitle=comparison.rule.explain() if comparison.rule else "",
        synthetic=comparison.synthetic,
        comparison=comparison,
        agreement=agreement_table({name: arm.agreement for name, arm in comparison.arms.items()}),
    )
