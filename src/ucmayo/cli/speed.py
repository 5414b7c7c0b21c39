"""Commands about running fast: `export` and `bench`."""

from pathlib import Path
from typing import Annotated

import typer

import ucmayo
from endocore.cli.options import CropOption, JsonOption, PrecisionOption, RuntimeOption
from endocore.cli.terminal import stdout
from ucmayo.cli.options import ModelOption

app = typer.Typer()


@app.command()
def export(
    out: Annotated[Path, typer.Option(help="Folder for an ONNX file of each network.")],
    model: ModelOption = None,
) -> None:
    """Write the networks as ONNX, and check them against torch.

    The files are `informative.onnx`, and `mayo.onnx` or `video.onnx`.
    """
    for written in ucmayo.export(out, model=model):
        stdout.print(str(written))


@app.command()
def bench(
    video: Annotated[Path, typer.Argument(help="A video file.")],
    model: ModelOption = None,
    fps: Annotated[float, typer.Option(help="Frames to grade for each second of video.")] = 1.0,
    crop: CropOption = None,
    runtime: RuntimeOption = "auto",
    precision: PrecisionOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Measure frames a second, latency, peak memory and where the time goes."""
    from endocore.cli.benchmark import print_benchmark

    result = ucmayo.bench(
        video, model=model, fps=fps, crop=crop, runtime=runtime, precision=precision
    )
    print_benchmark(result, as_json)
