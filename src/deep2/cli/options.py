"""Options that the commands which read datasets and run models share."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from endocore.cli.options import ColumnOption, CropOption, RuntimeOption, parse_columns

DatasetArgument = Annotated[
    Path, typer.Argument(help="A native dataset, a public set's folder or a tool's export.")
]
FormatOption = Annotated[
    str | None,
    typer.Option(
        "--format",
        help="The dataset's layout, if it is not recognised: native, real-colon, sun, sun-seg, "
        "ldpolypvideo, polypgen, kvasir-seg, neopolyp, pranet, true-colon, cvc-video, cvat, "
        "label-studio, coco, yolo, voc, voc-1based, mot, masks or polyp-free.",
    ),
]
FpsOption = Annotated[
    float | None,
    typer.Option(
        "--fps", help="The frame rate of videos that do not state one, such as folders of frames."
    ),
]
LabelsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--label", help="A class that means a polyp, if other things have boxes too. Repeatable."
    ),
]
PredictionFormatOption = Annotated[
    str | None,
    typer.Option(
        "--prediction-format",
        help="The predictions' format, if it is not recognised: table, coco, coco-ids, coco-names, "
        "ultralytics, mot or masks.",
    ),
]
VidStrideOption = Annotated[
    int | None,
    typer.Option(min=1, help="The vid_stride with which Ultralytics wrote its text files."),
]
ModelOption = Annotated[
    str | None,
    typer.Option(
        help="starter (the default), starter-large, a model folder, a YOLO's FILE.onnx, or "
        "FILE.py:NAME, a function of yours that is given each picture as RGB (not BGR)."
    ),
]
ThresholdOption = Annotated[
    float | None,
    typer.Option(help="The lowest score at which a box counts. By default the model's own."),
]
KOption = Annotated[
    int | None,
    typer.Option(
        "--k",
        help="The filter: an alert needs a box in this frame, and in at least k of the last n.",
    ),
]
NOption = Annotated[
    int | None, typer.Option("--n", help="How many recent frames the filter looks at.")
]

Command = Callable[..., None]


def dataset_options(
    format: FormatOption = None, fps: FpsOption = None, labels: LabelsOption = None
) -> dict[str, Any]:
    return locals()


def column_options(column: ColumnOption = None) -> dict[str, Any]:
    return {"columns": parse_columns(column)}


def model_options(
    model: ModelOption = None, crop: CropOption = None, runtime: RuntimeOption = "auto"
) -> dict[str, Any]:
    return locals()


def point_options(
    threshold: ThresholdOption = None, k: KOption = None, n: NOption = None
) -> dict[str, Any]:
    return locals()


def with_options(*groups: Callable[..., dict[str, Any]]) -> Callable[[Command], Command]:
    """Give a command the options of each group, and pass it what they return as `**shared`."""
    options = {group: inspect.signature(group).parameters for group in groups}

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**given: Any) -> None:
            for group, names in options.items():
                given |= group(**{name: given.pop(name) for name in names})
            command(**given)

        *own, _ = inspect.signature(command).parameters.values()
        merged = [*own, *(option for names in options.values() for option in names.values())]
        vars(run)["__signature__"] = inspect.Signature(merged)
        run.__annotations__ = {option.name: option.annotation for option in merged}
        return run

    return decorate
