"""`ucmayo trial`, and a synthetic one to try it on."""

from pathlib import Path
from typing import Annotated

import typer

import ucmayo
from endocore.cli.options import ColumnOption, JsonOption, UncoveredOption, parse_columns
from endocore.cli.terminal import print_json, print_table, stdout
from endocore.errors import InputError
from ucmayo.cli.agreement import ReadingOption, ScaleOption
from ucmayo.cli.options import OutOption, print_notes

app = typer.Typer()


def _parse_where(pairs: list[str] | None) -> dict[str, str]:
    where: dict[str, str] = {}
    for pair in pairs or ():
        column, _, value = (part.strip() for part in pair.partition("="))
        if not (column and value) or where.setdefault(column, value) != value:
            raise InputError(f"--where {pair}: give each column once, as COLUMN=VALUE.")
    return where


@app.command()
def trial(
    visits: Annotated[
        Path,
        typer.Argument(
            help="A table of patient_id, arm and visit, with readers' scores or a video_id, and "
            "optionally site and treatment_failure."
        ),
    ],
    baseline: Annotated[str, typer.Option(help="The visit that changes are measured from.")],
    control: Annotated[str, typer.Option(help="The arm that the others are compared with.")],
    strata: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN", help="A column that the randomisation was stratified by. Repeatable."
        ),
    ] = None,
    scores: Annotated[
        Path | None, typer.Option(help="A scores.csv. Default: the table's own scores.")
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(
            help="The model that wrote --scores, if not the default one. It records which patients "
            "trained or calibrated it. Scores by another model, or from before its calibration, "
            "are refused."
        ),
    ] = None,
    scale: ScaleOption = None,
    reading: ReadingOption = "2+1",
    improvement: Annotated[
        int, typer.Option(help="The highest score that counts as improvement.")
    ] = 1,
    response: Annotated[
        int | None,
        typer.Option(
            help="The smallest fall from baseline that counts as response. Default: 1, and 2 for "
            "UCEIS."
        ),
    ] = None,
    measure: Annotated[
        str | None,
        typer.Option(
            help="The continuous endpoint: severity, the scale's name, worst_segment, segment_sum "
            "or extent_weighted. Default: severity, else the score."
        ),
    ] = None,
    segment_scores: Annotated[
        Path | None,
        typer.Option(
            help="A table of video_id, segment and the score. Default: the segment_scores.csv "
            "beside --scores."
        ),
    ] = None,
    where: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN=VALUE",
            help="Use only the rows with this value in this column, such as ITTFL=Y. Repeatable.",
        ),
    ] = None,
    column: ColumnOption = None,
    pictures: Annotated[
        bool, typer.Option(help="Show frames on the patients' pages, which reads every video.")
    ] = True,
    uncovered: UncoveredOption = False,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare a trial's arms on endoscopic improvement, remission, response and severity.

    With --out, it writes `report.html`, the figures as SVG and PDF, `tables.tex`, `tables.md`,
    `trial.json` and a CSV file for each of its lists. With segments, `patients/` has a page for
    each patient. Only that folder and `analysed_visits.csv` hold patient ids.

    It refuses a patient in two arms, rows that contradict each other, one video or its copy at two
    visits, and scores from several models. It also refuses names that are probably one: patients
    `P1` and `p1`, visits `W8` and `Week 8` that share no patient, or a small arm named nearly as a
    larger one.
    """
    from ucmayo.reports.trial_tables import captioned_tables, reading_sentence

    result = ucmayo.analyse_trial(
        visits,
        scores,
        baseline=baseline,
        control=control,
        strata=strata or (),
        scale=scale,
        reading=reading,
        improvement=improvement,
        response=response,
        measure=measure,
        segment_scores=segment_scores,
        where=_parse_where(where),
        columns=parse_columns(column),
        model=model,
        pictures=pictures,
        uncovered=uncovered,
        out=out,
    )
    if as_json:
        return print_json(result.summary)
    tables = captioned_tables(result)
    for caption, header, rows in (
        tables[name] for name in ("endpoints", "changes", "completeness")
    ):
        stdout.print(caption, soft_wrap=False)
        print_table(header, rows)
    readers = [reading_sentence(result)] if result.readers else []
    more = [] if out else ["Add --out FOLDER for the report, with its figures and other tables."]
    return print_notes(readers + result.notes + more, result.synthetic, result.report)


@app.command()
def phantom_trial(
    folder: Annotated[Path, typer.Argument(help="A new folder.")],
    patients: Annotated[int, typer.Option(help="In the trial, and in its pilot study.")] = 16,
    seconds: Annotated[int, typer.Option(help="The length of each video in seconds.")] = 60,
) -> None:
    """Generate a synthetic trial and its pilot study: videos, segments and readers' workbooks."""
    stdout.print(*ucmayo.make_phantom_trial(folder, patients, seconds), sep="\n")
