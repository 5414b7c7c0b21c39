"""`ucmayo trial`, and a synthetic one to try it on."""

from pathlib import Path
from typing import Annotated

import typer

import ucmayo
from endocore.cli.options import JsonOption
from endocore.cli.terminal import print_json, print_table, stdout
from ucmayo.cli.options import OutOption, WriterOption, print_notes

app = typer.Typer()


@app.command()
def trial(
    visits: Annotated[
        Path,
        typer.Argument(
            help="A table of video_id, patient_id, arm and visit, and optionally site and mayo."
        ),
    ],
    baseline: Annotated[str, typer.Option(help="The visit that changes are measured from.")],
    control: Annotated[str, typer.Option(help="The arm that the others are compared with.")],
    scores: Annotated[
        Path | None, typer.Option(help="A scores.csv. Default: the table's own `mayo`.")
    ] = None,
    model: WriterOption = None,
    out: OutOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare a trial's arms on endoscopic improvement, remission, response and severity.

    With --out, it writes `report.html`, the figures as SVG and PDF, `tables.tex`, `tables.md`,
    `trial.json` and a CSV file for each of its lists. Only `analysed_visits.csv` holds patient ids.

    It refuses a patient in two arms, two rows for one visit, one video or its copy at two visits,
    and scores from several models. It also refuses names that are probably one: patients `P1` and
    `p1`, visits `W8` and `Week 8` that share no patient, or a small arm named nearly as a larger
    one.
    """
    from ucmayo.reports.trial_tables import captioned_tables

    result = ucmayo.analyse_trial(
        visits, scores, baseline=baseline, control=control, model=model, out=out
    )
    if as_json:
        return print_json(result.summary)
    tables = captioned_tables(result)
    for caption, header, rows in (
        tables[name] for name in ("endpoints", "changes", "completeness")
    ):
        stdout.print(caption, soft_wrap=False)
        print_table(header, rows)
    more = [] if out else ["Add --out FOLDER for the report, with its figures and other tables."]
    return print_notes(result.notes + more, result.synthetic, result.report)


@app.command()
def phantom_trial(
    folder: Annotated[Path, typer.Argument(help="A new folder.")],
    patients: Annotated[int, typer.Option(help="In the trial, and in its pilot study.")] = 16,
    seconds: Annotated[int, typer.Option(help="The length of each video in seconds.")] = 60,
) -> None:
    """Generate a synthetic trial and its pilot study: videos, and their readers' workbooks."""
    stdout.print(*ucmayo.make_phantom_trial(folder, patients, seconds), sep="\n")
