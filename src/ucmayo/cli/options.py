"""Options and output that several commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from endocore.cli.terminal import stdout

ModelOption = Annotated[
    Path | None,
    typer.Option(
        help="A model folder. `score` also takes your own grader, as FILE.py:NAME, which is given "
        "each picture as RGB (not BGR). By default, the first that exists of: the variable "
        "UCMAYO_MODEL, runs/ucmayo/scorer/model and `starter`, which finds the informative frames "
        "and gives no grades."
    ),
]
WriterOption = Annotated[
    Path | None,
    typer.Option(
        help="The model that wrote the table, if not the default one. It gives the thresholds, and "
        "records which videos and patients trained or calibrated it. Any other model is refused."
    ),
]
OutOption = Annotated[Path | None, typer.Option(help="A folder for the report and its tables.")]
ThresholdsOption = Annotated[
    str | None,
    typer.Option(
        help="The shares of informative frames that a video needs to score Mayo 1, 2 and 3, as "
        "0.07,0.06,0.06 or 7%,6%,6%. Default: the model's calibrated ones, or else these, which "
        "are the paper's."
    ),
]
ShareOption = Annotated[
    str | None,
    typer.Option(
        help="How a grade's share of the frames is counted. `sustained`: that grade or worse, in "
        "the worst 2 minutes of informative footage or the worst marked segment. `cumulative`: "
        "that grade or worse, in the whole video. `own`, as in the paper: exactly that grade, in "
        "the whole video. Default: the model's, else sustained."
    ),
]
MinInformativeOption = Annotated[
    float | None,
    typer.Option(
        help="A video is ungradable if fewer seconds of it than this are clear enough to grade. "
        "Default: the model's, else 30."
    ),
]


def print_notes(notes: Iterable[str], synthetic: bool, report: Path | None = None) -> None:
    for note in notes:
        stdout.print(note)
    if synthetic:
        stdout.print("These results are synthetic, and say nothing about real patients.")
    if report:
        stdout.print(f"Report: {report}")
