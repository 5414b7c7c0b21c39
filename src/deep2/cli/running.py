"""Commands that run a model over video: `predict`, `detect` and `mine`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import deep2
from deep2.cli.options import (
    DatasetArgument,
    FpsOption,
    LabelsOption,
    PredictionFormatOption,
    VidStrideOption,
    column_options,
    dataset_options,
    model_options,
    point_options,
    with_options,
)
from endocore.cli.options import JsonOption, PrecisionOption, RayOption, UncoveredOption
from endocore.cli.terminal import print_json, stderr, stdout

app = typer.Typer()


@app.command()
@with_options(model_options, dataset_options, column_options)
def predict(
    source: Annotated[Path, typer.Argument(help="A dataset, or one video.")],
    out: Annotated[Path, typer.Option(help="A .csv or .parquet file.")],
    split: Annotated[
        str | None, typer.Option(help="Only this split. By default every video.")
    ] = None,
    precision: Annotated[
        str | None,
        typer.Option(
            help="auto, fp32, bf16 or fp16. By default fp32 for a dataset, and auto for a single "
            "video."
        ),
    ] = None,
    ray: RayOption = None,
    **shared: Any,
) -> None:
    """Save a detector's boxes, even those with low scores, to evaluate at any threshold later.

    Keep the .provenance.json file beside the table. A rerun skips finished videos.
    """
    found = deep2.predict_to_file(source, out, split=split, precision=precision, ray=ray, **shared)
    synthetic = " The model is synthetic." if found.provenance["synthetic"] else ""
    made_at = found.provenance["precision"]
    half = f" They were made at half precision ({made_at})." if made_at in ("bf16", "fp16") else ""
    stdout.print(f"Wrote {found.box_count:,} boxes to {out}.{half}{synthetic}")


@app.command()
@with_options(model_options, point_options, column_options)
def detect(
    videos: Annotated[
        list[Path], typer.Argument(help="Video files, folders of them, or folders of frames.")
    ],
    out: Annotated[Path, typer.Option(help="Folder for the overlays, tables and reports.")],
    start: Annotated[str | None, typer.Option(help="Begin here: seconds or mm:ss.")] = None,
    end: Annotated[str | None, typer.Option(help="Stop here: seconds or mm:ss.")] = None,
    predictions: Annotated[
        Path | None,
        typer.Option(help="Any detector's stored boxes, to draw in place of a model's."),
    ] = None,
    prediction_format: PredictionFormatOption = None,
    vid_stride: VidStrideOption = None,
    uncovered: UncoveredOption = False,
    fps: FpsOption = None,
    labels: LabelsOption = None,
    precision: PrecisionOption = "auto",
    as_json: JsonOption = False,
    **shared: Any,
) -> None:
    """Draw the detector's findings on videos, and list them.

    A rerun skips finished videos. With another threshold or filter, it reuses the stored boxes and
    does not run the model again. If one video fails, the others go on and the exit status is 1.
    """
    result = deep2.detect_to_folder(
        videos,
        out,
        start=start,
        end=end,
        fps=fps,
        labels=labels,
        precision=precision,
        predictions=predictions,
        prediction_format=prediction_format,
        vid_stride=vid_stride,
        uncovered=uncovered,
        **shared,
    )
    if as_json:
        print_json(result.summary)
    else:
        stdout.print(str(result))
    for video_id in result.failed_now:
        stderr.print(f"Error: {result.failures[video_id]}")
    if result.failed_now:
        raise typer.Exit(1)


@app.command()
@with_options(model_options, dataset_options, column_options)
def mine(
    dataset: DatasetArgument,
    out: Annotated[Path, typer.Option(help="Folder for mined.csv and the contact sheet.")],
    count: Annotated[int, typer.Option(help="How many frames to pick.")] = 1000,
    spacing: Annotated[
        float,
        typer.Option(
            help="The fewest seconds between two picked frames, so that they do not all show the "
            "same bubble."
        ),
    ] = 0.0,
    precision: PrecisionOption = "fp32",
    ray: RayOption = None,
    uncovered: UncoveredOption = False,
    **shared: Any,
) -> None:
    """Find the polyp-free training frames that a model scores highest.

    Only the train split is read, or all of a dataset without splits.

    Look through mined.html: the top frames often show polyps that the annotation missed.
    """
    picks = deep2.mine(
        dataset,
        out,
        count=count,
        spacing_s=spacing,
        precision=precision,
        ray=ray,
        uncovered=uncovered,
        **shared,
    )
    stdout.print(f"Mined {len(picks):,} frames. Contact sheet: {out / 'mined.html'}")
