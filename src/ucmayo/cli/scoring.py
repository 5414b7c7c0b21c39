"""`ucmayo score`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import ucmayo
from endocore.cli.options import (
    ColumnOption,
    CropOption,
    JsonOption,
    PrecisionOption,
    RayOption,
    RuntimeOption,
    UncoveredOption,
    parse_columns,
)
from endocore.cli.terminal import print_json, stderr, stdout
from endocore.errors import InputError
from ucmayo.cli.options import (
    MinInformativeOption,
    ModelOption,
    ShareOption,
    ThresholdsOption,
    print_notes,
)

if TYPE_CHECKING:
    from ucmayo.api.score import Scores

app = typer.Typer()


def _print_scores(scores: "Scores") -> None:
    from ucmayo.models.scorer import HOW_TO_GRADE
    from ucmayo.reports.parts import explain_basis, score_lines

    for score in scores.videos:
        stdout.print("\n".join(score_lines(score)))
    print_notes([explain_basis(scores.videos[0]) or HOW_TO_GRADE], scores.synthetic, scores.report)


@app.command()
def score(
    videos: Annotated[list[Path] | None, typer.Argument(help="Video files or folders.")] = None,
    frames: Annotated[Path | None, typer.Option(help="Score a stored frame table instead.")] = None,
    model: ModelOption = None,
    out: Annotated[
        Path | None,
        typer.Option(
            help="The folder for tables and reports. Without it, videos get a new one under "
            "runs/ucmayo, and --frames writes nothing."
        ),
    ] = None,
    fps: Annotated[
        float | None,
        typer.Option(
            help="How many frames to sample from each second of video. No frame is taken twice. "
            "Default: 1."
        ),
    ] = None,
    join: Annotated[
        str | None,
        typer.Option(
            help="Score the files, in order, as one procedure of this name. Times count from the "
            "start of the first file."
        ),
    ] = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(
            help="Leave out a range such as 1:30-2:10, up to but not including its end, or a table "
            "of video_id, start_s and end_s. Repeatable. The --out folder remembers each "
            "recording's ranges until you give it others, or `none`."
        ),
    ] = None,
    segments: Annotated[
        Path | None,
        typer.Option(
            help="A table of video_id, segment, start_s and end_s: each gets a score. The --out "
            "folder remembers them, as it does for --exclude."
        ),
    ] = None,
    thresholds: ThresholdsOption = None,
    share: ShareOption = None,
    min_informative: MinInformativeOption = None,
    grade_all: Annotated[
        bool,
        typer.Option(
            "--grade-all", help="Also grade the frames that are not informative, for `compare`."
        ),
    ] = False,
    any_light: Annotated[
        bool,
        typer.Option(
            "--any-light",
            help="Also grade stretches that are not in white light, such as narrow-band light or "
            "dye.",
        ),
    ] = False,
    crop: CropOption = None,
    folder_fps: Annotated[
        float | None, typer.Option(help="The frame rate of a video that is a folder of pictures.")
    ] = None,
    runtime: RuntimeOption = "auto",
    precision: PrecisionOption = "auto",
    ray: RayOption = None,
    uncovered: UncoveredOption = False,
    column: ColumnOption = None,
    as_json: JsonOption = False,
) -> None:
    """Give each video a Mayo score, a frame table and a report.

    A file that cannot be read is named, the rest are scored, and the exit status is 1.

    The folder gets `scores.csv`, `frames.csv` and `report.html` for all videos, `videos/ID/` for
    each, `segment_scores.csv` if segments are marked, and provenance files with the videos' hashes,
    the model and the rule.

    A later call with the same --out adds new videos and replaces those scored again. After a new
    rule or calibration, all of the folder's videos get new scores from their stored frame grades. A
    renamed video takes its new id. A different file with an id that is already taken is refused.
    Videos that were scored with another model, --fps or --any-light are listed as left out until
    you score them again.
    """
    options: dict[str, Any] = {
        "model": model,
        "out": out,
        "exclude": exclude or (),
        "segments": segments,
        "thresholds": thresholds,
        "share": share,
        "min_informative_s": min_informative,
        "columns": parse_columns(column),
    }
    if frames is None:
        scores = ucmayo.score_videos(
            *(videos or ()),
            fps=1.0 if fps is None else fps,
            join=join,
            grade_all=grade_all,
            any_light=any_light,
            crop=crop,
            folder_fps=folder_fps,
            runtime=runtime,
            precision=precision,
            ray=ray,
            uncovered=uncovered,
            **options,
        )
    elif videos or join or crop or any_light or uncovered or fps is not None:
        raise InputError(
            f"{frames}: a frame table is scored as it is. Drop videos, --join, --fps, --crop, "
            "--any-light and --uncovered."
        )
    else:
        scores = ucmayo.score_frames(frames, **options)
    if as_json:
        print_json([video.summary for video in scores.videos])
        if scores.report:
            stderr.print(f"Report: {scores.report}")
    elif scores.videos:
        _print_scores(scores)
    for cause in scores.failures.values():
        stderr.print(f"Error: {cause}")
    if scores.failures:
        raise typer.Exit(1)
