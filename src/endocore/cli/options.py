"""Command-line options of both tools: how and where a network runs, and `--json`."""

from typing import Annotated

import typer

from endocore.cli.terminal import reserve_stdout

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
        metavar="X1,Y1,X2,Y2", help="The edges of the endoscope's picture, if you know your layout."
    ),
]
