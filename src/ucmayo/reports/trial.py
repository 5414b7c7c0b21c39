"""The report of a trial, with its figures and tables as files for a paper."""

from pathlib import Path

from endocore.io.files import write_text
from endocore.report import figure_uri, latex_table, markdown_table, save_figure, write_report
from ucmayo.reports.trial_figures import changes_figure, differences_figure, rates_figure
from ucmayo.reports.trial_tables import MEASURES, captioned_tables
from ucmayo.trial.analysis import Analysis
from ucmayo.trial.scores import MISSING, UNGRADABLE


def write_trial_report(out: Path, trial: Analysis) -> None:
    figures = {"rates": rates_figure(trial), "changes": changes_figure(trial)}
    if len(trial.differences):
        figures["differences"] = differences_figure(trial)
    for name, figure in figures.items():
        save_figure(figure, out / name)
    tables = captioned_tables(trial)
    for name, form in (("tables.tex", latex_table), ("tables.md", markdown_table)):
        write_text(out / name, "\n".join(form(*table) for table in tables.values()))
    arms = trial.visits.groupby("arm", observed=True)["patient_id"].nunique()
    statuses, expected = trial.visits["status"], f"of {len(trial.visits)} expected"
    write_report(
        out / "report.html",
        "ucmayo",
        "trial.html",
        title="Endoscopic outcomes",
        subtitle=f"Baseline: {trial.baseline}. Control: {trial.control}.",
        synthetic=trial.synthetic,
        tiles=[
            *((arm, count, "patients") for arm, count in arms.items()),
            ("Missing videos", (statuses == MISSING).sum(), expected),
            ("Ungradable videos", (statuses == UNGRADABLE).sum(), expected),
        ],
        notes=trial.notes,
        measure=MEASURES[trial.measure],
        tables=tables,
        figures={name: figure_uri(out / f"{name}.svg") for name in figures},
    )
