"""Commands that run a model over video: `predict`, `detect` and `mine`."""

from pathlib import Path
from typing import Annotated

import typer

import deep2
from deep2.cli.options import (
    DatasetArgument,
    FormatOption,
    FpsOption,
    KOption,
    LabelsOption,
    ModelOption,
    NOption,
    ThresholdOption,
)
from endocore.cli.options import CropOption, JsonOption, PrecisionOption, RayOption, RuntimeOption
from endocore.cli.terminal import print_json, stderr, stdout

app = typer.Typer()


@app.command()
def predict(
    source: Annotated[Path, typer.Argument(help="A dataset, or one video.")],
    out: Annotated[Path, typer.Option(help="A .csv or .parquet file.")],
    model: ModelOption = None,
    split: Annotated[str | None, typer.Option(help="By default every video.")] = None,
    layout: FormatOption = None,
    fps: FpsOption = None,
    labels: LabelsOption = None,
    crop: CropOption = None,
    runtime: RuntimeOption = "auto",
    precision: Annotated[
        str | None,
        typer.Option(help="auto, fp32, bf16 or fp16. By default fp32, but auto for a lone video."),
    ] = None,
    ray: RayOption = None,
) -> None:
    """Write every box down to a low score, to be evaluated at any threshold later."""
    found = deep2.predict_to_file(
        source,
        out,
        model=model,
        split=split,
        format=layout,
        fps=fps,
        labels=labels,
        crop=crop,
        runtime=runtime,
        precision=precision,
        ray=ray,
    )
    synthetic = " The model is synthetic." if found.provenance["synthetic"] else ""
    stdout.print(f"Wrote {found.box_count:,} boxes to {out}.{synthetic}")


@app.command()
def detect(
    videos: Annotated[
        list[Path], typer.Argument(help="Video files, folders of them, or folders of frames.")
    ],
    out: Annotated[Path, typer.Option(help="Folder for the overlays, tables and reports.")],
    model: ModelOption = None,
    threshold: ThresholdOption = None,
    k: KOption = None,
    n: NOption = None,
    start: Annotated[str | None, typer.Option(help="Begin here: seconds or mm:ss.")] = None,
    end: Annotated[str | None, typer.Option(help="Stop here: seconds or mm:ss.")] = None,
    fps: FpsOption = None,
    labels: LabelsOption = None,
    crop: CropOption = None,
    runtime: RuntimeOption = "auto",
    precision: PrecisionOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Draw the detector's findings on videos, and list them. A rerun skips finished videos."""
    result = deep2.detect_to_folder(
        videos,
        out,
        model=model,
        threshold=threshold,
        k=k,
        n=n,
        start=start,
        end=end,
        fps=fps,
        labels=labels,
        crop=crop,
        runtime=runtime,
        precision=precision,
    )
    if as_json:
        print_json(result.summary)
    else:
        stdout.print(str(result))
    for cause in result.failures.values():
        stderr.print(f"Error: {cause}")
    if result.failures:
        raise typer.Exit(1)


@app.command()
def mine(
    dataset: DatasetArgument,
    out: Annotated[Path, typer.Option(help="Folder for mined.csv and the contact sheet.")],
    model: ModelOption = None,
    count: Annotated[int, typer.Option(help="How many frames to pick.")] = 1000,
    spacing: Annotated[float, typer.Option(help="Least seconds between two picks.")] = 0.0,
    layout: FormatOption = None,
    fps: FpsOption = None,
    labels: LabelsOption = None,
    crop: CropOption = None,
    runtime: RuntimeOption = "auto",
    precision: PrecisionOption = "auto",
    ray: RayOption = None,
) -> None:
    """Find the polyp-free training frames that a model scores highest."""
    picks = deep2.mine(
        dataset,
        out,
        model=model,
        count=count,
        spacing_s=spacing,
        format=layout,
        fps=fps,
        labels=labels,
        crop=crop,
        runtime=runtime,
        precision=precision,
        ray=ray,
    )
    stdout.print(f"Mined {len(picks):,} frames. Contact sheet: {out / 'mined.html'}")
