"""Command-line options of both tools: how and where a network runs, and `--json`."""

from typing import Annotated

import typer

from endocore.cli.terminal import reserve_stdout
from endocore.errors import InputError

RuntimeOption = Annotated[
    str, typer.Option(help="auto, openvino (CPU), cuda (GPU) or torch (plain PyTorch on the CPU).")
]
PrecisionOption = Annotated[
    str, typer.Option(help="auto (the quickest here), fp32 (full precision), bf16 or fp16.")
]
RayOption = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS|local", help="Spread the videos over a Ray cluster. Needs the `ray` extra."
    ),
]
JsonOption = Annotated[
    bool, typer.Option("--json", callback=reserve_stdout, help="Print one JSON document instead.")
]
CropOption = Annotated[
    str | None,
    typer.Option(
        metavar="X1,Y1,X2,Y2",
        help="The edges of the endoscope's picture, in pixels. By default they are found "
        "automatically.",
    ),
]
UncoveredOption = Annotated[
    bool,
    typer.Option(
        "--uncovered", help="Show whole frames as filmed, with any names, panels and faces."
    ),
]
ColumnOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="OURS=THEIRS",
        help="Say which of your headings holds one of our columns, such as patient_id=USUBJID. "
        "Repeatable.",
    ),
]


def parse_columns(pairs: list[str] | None) -> dict[str, str]:
    """The mapping that `--column` options give, from our headings to the user's."""
    columns: dict[str, str] = {}
    for pair in pairs or ():
        ours, _, theirs = (part.strip() for part in pair.partition("="))
        if not (ours and theirs) or columns.setdefault(ours, theirs) != theirs:
            raise InputError(f"--column {pair}: give each heading once, as OURS=THEIRS.")
    return columns
