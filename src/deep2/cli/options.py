"""Options that every command which reads a dataset or predictions shares."""

from pathlib import Path
from typing import Annotated

import typer

DatasetArgument = Annotated[
    Path, typer.Argument(help="A native dataset, a public set's folder or a tool's export.")
]
FormatOption = Annotated[
    str | None,
    typer.Option(
        "--format",
        help="The dataset's layout, where it is in doubt: native, real-colon, sun, sun-seg, "
        "ldpolypvideo, polypgen, kvasir-seg, cvc-video, cvat, label-studio, coco, yolo, voc, "
        "voc-1based, mot, masks or polyp-free.",
    ),
]
FpsOption = Annotated[
    float | None, typer.Option("--fps", help="Frames a second of videos that store no rate.")
]
LabelsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--label", help="A class that means a polyp, where others are boxed too. Repeatable."
    ),
]
PredictionFormatOption = Annotated[
    str | None,
    typer.Option(
        "--prediction-format",
        help="The predictions' format, where it is in doubt: table, coco, ultralytics or mot.",
    ),
]
