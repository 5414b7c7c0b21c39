"""The report of a trial, with its figures and tables as files for a paper."""

from pathlib import Path

from endocore.report import figure_uri, save_figure, write_report
from ucmayo.reports.evaluation import write_paper_tables
from ucmayo.reports.trial_figures import changes_figure, differences_figure, rates_figure
from ucmayo.reports.trial_tables import captioned_tables, headline, measure_name, tipping_grids
from ucmayo.rule import explain_cell
from ucmayo.trial.analysis import Analysis, low_baseline_rows
from ucmayo.trial.visits import MISSING, SCORED, UNGRADABLE


def _plan_rows(trial: Analysis) -> list[tuple[str, str]]:
    about = trial.provenance
    scorer = (
        f"The model {about['model']}."
        if about["model"]
        else "A model that the table of scores does not name."
    )
    rows = [(name.replace("_", " ").capitalize(), text) for name, text in trial.estimand.items()]
    rows.append(("Scored by", "Readers." if about["by_readers"] else scorer))
    if about["rule"]:
        rows.append(("Scoring rule", explain_cell(about["rule"])))
    return rows + [(f"SHA-256 of {name}", digest) for name, digest in about["sha256"].items()]


def _low_baselines(trial: Analysis) -> list[list[str]]:
    groups = low_baseline_rows(trial.visits, trial.plan).groupby(["arm", "score"], observed=True)
    return [
        [str(arm), str(score), str(len(videos)), ", ".join(filter(None, videos))]
        for (arm, score), videos in groups["video_id"]
    ]


def write_trial_report(out: Path, trial: Analysis, has_patient_pages: bool = False) -> None:
    figures = {"rates": rates_figure(trial), "changes": changes_figure(trial)}
    if len(trial.differences):
        figures["differences"] = differences_figure(trial)
    for name, figure in figures.items():
        save_figure(figure, out / name)
    tables = captioned_tables(trial)
    write_paper_tables(out, tables.values(), synthetic=trial.synthetic, optimistic=trial.optimistic)
    arms = trial.visits.groupby("arm", observed=True)["patient_id"].nunique()
    videos = trial.visits["status"].value_counts()
    strata = " and ".join(trial.plan.strata)
    write_report(
        out / "report.html",
        "ucmayo",
        "trial.html",
        title="Endoscopic outcomes",
        subtitle="Patients: "
        + ", ".join(f"{count} in {arm}" for arm, count in arms.items())
        + f". Stratified by {strata}" * bool(strata)
        + ".",
        synthetic=trial.synthetic,
        trial=trial,
        headline=headline(trial),
        analysed=(
            f"{arms.sum()} patients at {trial.visits['visit'].nunique()} visits, with "
            + ", ".join(f"{videos.get(s, 0)} {s}" for s in (SCORED, UNGRADABLE))
            + f" and {videos.get(MISSING, 0)} missing videos"
        ),
        measure=measure_name(trial, trial.measure),
        tables=tables,
        grids=tipping_grids(trial),
        plan=_plan_rows(trial),
        low_baselines=_low_baselines(trial),
        has_patient_pages=has_patient_pages,
        figures={name: figure_uri(out / f"{name}.svg") for name in figures},
    )
