"""Command-line options that choose how and where a network runs."""

from typing import Annotated

import typer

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
