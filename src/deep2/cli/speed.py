"""Commands about running fast: `export` and `bench`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import deep2
from deep2.cli.options import (
    model_options,
    with_options,
)
from endocore.cli.options import JsonOption, PrecisionOption
from endocore.cli.terminal import stdout

app = typer.Typer()


@app.command()
def export(
    out: Annotated[Path, typer.Option(help="The .onnx file to write.")],
    model: Annotated[
        str | None, typer.Option(help="starter (the default), starter-large or a folder.")
    ] = None,
) -> None:
    """Write the detector as ONNX, and check it against torch."""
    stdout.print(str(deep2.export(out, model=model)))


@app.command()
@with_options(model_options)
def bench(
    video: Annotated[Path, typer.Argument(help="A video file or a folder of frames.")],
    precision: PrecisionOption = "auto",
    as_json: JsonOption = False,
    **shared: Any,
) -> None:
    """Measure frames a second, latency, peak memory and where the time goes."""
    from endocore.cli.benchmark import print_benchmark

    print_benchmark(deep2.bench(video, precision=precision, **shared), as_json)
