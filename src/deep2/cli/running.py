"""Commands that run a model over video: `predict` and `detect`."""

from pathlib import Path
from typing import Annotated

import typer

import deep2
from deep2.cli.options import FormatOption, FpsOption, LabelsOption
from endocore.cli.options import PrecisionOption, RayOption, RuntimeOption
from endocore.cli.terminal import stdout

app = typer.Typer()

ModelOption = Annotated[
    Path | None, typer.Option(help="A model folder. By default the starter model.")
]
ThresholdOption = Annotated[float | None, typer.Option(help="By default the model's own.")]
KOption = Annotated[int | None, typer.Option("--k", help="Raised frames that an alert needs.")]
NOption = Annotated[int | None, typer.Option("--n", help="Frames in the filter's window.")]


@app.command()
def predict(
    source: Annotated[Path, typer.Argument(help="A dataset, or one video.")],
    out: Annotated[Path, typer.Option(help="A .csv or .parquet file.")],
    model: ModelOption = None,
    split: Annotated[str | None, typer.Option(help="By default every video.")] = None,
    layout: FormatOption = None,
    fps: FpsOption = None,
    labels: LabelsOption = None,
    runtime: RuntimeOption = "auto",
    precision: PrecisionOption = "auto",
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
        runtime=runtime,
        precision=precision,
        ray=ray,
    )
    synthetic = " The model is synthetic." if found.provenance["synthetic"] else ""
    stdout.print(f"Wrote {found.box_count:,} boxes to {out}.{synthetic}")


@app.command()
def detect(
    video: Annotated[Path, typer.Argument(help="A video file or a folder of frames.")],
    out: Annotated[Path, typer.Option(help="Folder for the overlay, the alerts and the report.")],
    model: ModelOption = None,
    threshold: ThresholdOption = None,
    k: KOption = None,
    n: NOption = None,
    fps: FpsOption = None,
    runtime: RuntimeOption = "auto",
    precision: PrecisionOption = "auto",
) -> None:
    """Draw the detector's alerts on a video, and list them."""
    result = deep2.detect(
        video,
        out,
        model=model,
        threshold=threshold,
        k=k,
        n=n,
        fps=fps,
        runtime=runtime,
        precision=precision,
    )
    stdout.print(f"Alerts: {len(result.alerts)}, at {result.point}")
    for note in result.notes:
        stdout.print(note)
    stdout.print(f"Overlay: {result.overlay}\nReport: {result.report}")
