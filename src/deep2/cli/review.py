"""`deep2 review`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from deep2.cli.evaluation import (
    IntervalMethod,
    counting_options,
    detector_options,
    print_ending,
    reading_options,
)
from deep2.cli.options import column_options, dataset_options, with_options
from endocore.cli.options import JsonOption, UncoveredOption
from endocore.cli.terminal import print_json, print_table, stdout
from endocore.errors import InputError

app = typer.Typer()


@app.command("review")
@with_options(detector_options, counting_options, reading_options, dataset_options, column_options)
def review_command(
    dataset: Annotated[
        Path, typer.Argument(help="A dataset; with --answers, the review's folder instead.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            help="A folder for the page. With --answers, a folder for a copy of the dataset that "
            "includes them."
        ),
    ] = None,
    answers: Annotated[
        Path | None,
        typer.Option(help="The CSV file of answers that one reader saved from the page."),
    ] = None,
    procedures: Annotated[
        int, typer.Option(help="How many polyp-free procedures to sample.")
    ] = 200,
    seed: Annotated[int, typer.Option(help="The sample's seed.")] = 0,
    with_polyps: Annotated[
        bool, typer.Option("--with-polyps", help="Also sample procedures that show a polyp.")
    ] = False,
    original: Annotated[
        Path | None, typer.Option("--dataset", help="The reviewed dataset, if it has moved.")
    ] = None,
    uncovered: UncoveredOption = False,
    as_json: JsonOption = False,
    intervals: IntervalMethod = "patient",
    **shared: Any,
) -> None:
    """Look for subtle polyps among the false alarms of polyp-free procedures."""
    from deep2.metrics.review import read_record
    from deep2.reports import tables
    from deep2.reports.review import PAGE_FILE, describe_review, rates_table
    from deep2.review import make_review, read_review

    summary: dict[str, Any]
    if answers:
        findings = read_review(
            dataset, answers, intervals, out=out, dataset=original, columns=shared["columns"]
        )
        summary, page, point = findings.summary, findings.report, read_record(dataset).point
        summary.update({"dataset": out} if out else {})
    elif out and not original:
        review = make_review(
            dataset,
            out,
            procedures=procedures,
            seed=seed,
            with_polyps=with_polyps,
            uncovered=uncovered,
            **shared,
        )
        summary, page, point = review.summary, out / PAGE_FILE, review.point
    else:
        raise InputError(
            "Start a review with `deep2 review DATASET --out FOLDER`, and count its answers with "
            "`deep2 review FOLDER --answers FILE.csv`."
        )
    if as_json:
        print_json(summary)
    else:
        stdout.print(describe_review(summary))
        stdout.print(f"Operating point: {tables.point_and_origin(point)}")
        if answers:
            print_table(*rates_table(summary["rates"]))
            if copy := findings.dataset:
                stdout.print(f"Wrote {out}. Hard negatives: {len(copy.hard_negatives):,}.")
    print_ending(summary["notes"], summary["synthetic"], page, as_json)
