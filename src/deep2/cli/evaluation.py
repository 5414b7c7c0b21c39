"""`deep2 eval`, `deep2 compare` and `deep2 eval-types`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from deep2.cli.options import (
    DatasetArgument,
    ModelOption,
    PredictionFormatOption,
    VidStrideOption,
    dataset_options,
    with_options,
)
from endocore.cli.options import (
    ColumnOption,
    CropOption,
    JsonOption,
    UncoveredOption,
    parse_columns,
)
from endocore.cli.terminal import print_json, print_table, stderr, stdout
from endocore.errors import InputError

app = typer.Typer()

_POINT, _COUNTING = "Operating point", "Counting"


def _option(text: str, panel: str | None = None) -> typer.models.OptionInfo:
    return typer.Option(help=text, rich_help_panel=panel)


Stored = Annotated[
    Path | None,
    _option("A detector's stored boxes, or a folder of masks, to score in place of a model."),
]
Split = Annotated[
    str | None,
    _option("The split to score, or all. By default test; without one, val; without either, all."),
]
Out = Annotated[Path | None, _option("A folder for the report, tables and figures.")]
Pictures = Annotated[
    int | None,
    _option("The most pictures in the report; 0 for none. By default 300, fewer for HD video."),
]
Threshold = Annotated[
    float | None,
    _option(
        "The lowest score at which a box counts. By default the model's own; if it has none, one "
        "is chosen.",
        _POINT,
    ),
]
K = Annotated[
    int | None,
    _option(
        "The filter: an alert needs a box in this frame, and in at least k of the last n.", _POINT
    ),
]
N = Annotated[
    int | None,
    _option(
        "How many recent frames the filter looks at. If the model has no filter, --n 3 alone means "
        "1 of 3, and --k 2 alone means 2 of 2.",
        _POINT,
    ),
]
ChooseOn = Annotated[
    str | None,
    _option("The split on which to choose the threshold and filter, such as val.", _POINT),
]
MaxAlarms = Annotated[
    float,
    _option("The limit on false alarms per video, when a threshold and filter are chosen.", _POINT),
]
MaxFalseFrames = Annotated[
    float | None,
    _option(
        "The limit on the share of polyp-free frames that have an alert. By default 0.01, or 0.045 "
        "under true-colon.",
        _POINT,
    ),
]
ProtocolName = Annotated[
    str,
    _option(
        "The counting rules: deep2, urban, duration-0.5, duration-1, duration-2, iou, centre, "
        "sustained, early or true-colon.",
        _COUNTING,
    ),
]
MergeGap = Annotated[
    float | None, _option("False alarms at most this many seconds apart count as one.", _COUNTING)
]
Hit = Annotated[
    str | None,
    _option(
        "Which box detects a polyp: any (anywhere in the picture), iou, centre or overlap.",
        _COUNTING,
    ),
]
MinHit = Annotated[
    float | None,
    _option("Seconds that an alert must last, without a break, to detect a polyp.", _COUNTING),
]
Deadline = Annotated[
    float | None,
    _option(
        "A polyp counts as detected only within this many seconds of its first frame.", _COUNTING
    ),
]
MinAlarm = Annotated[
    float | None, _option("Seconds that a false alarm must last to be counted.", _COUNTING)
]
IntervalMethod = Annotated[
    str,
    _option(
        "How 95% intervals are computed: patient allows for several polyps in one patient, and "
        "normal is the paper's approximation, which does not.",
        _COUNTING,
    ),
]


def reading_options(
    split: Split = None,
    prediction_format: PredictionFormatOption = None,
    vid_stride: VidStrideOption = None,
    crop: CropOption = None,
) -> dict[str, Any]:
    return locals()


def detector_options(
    model: ModelOption = None,
    predictions: Stored = None,
    threshold: Threshold = None,
    k: K = None,
    n: N = None,
) -> dict[str, Any]:
    return locals()


def _choosing(
    choose_on: ChooseOn = None, max_alarms: MaxAlarms = 5, max_false_frames: MaxFalseFrames = None
) -> dict[str, Any]:
    from deep2.operating_point import Budget
    from endocore.config import parse_settings

    values = {"alarms_per_video": max_alarms, "false_frame_rate": max_false_frames}
    values = {name: value for name, value in values.items() if value is not None}
    return {"choose_on": choose_on, "budget": parse_settings(Budget, values, "budget")}


def counting_options(
    protocol: ProtocolName = "deep2",
    merge_gap: MergeGap = None,
    hit: Hit = None,
    min_hit: MinHit = None,
    deadline: Deadline = None,
    min_alarm: MinAlarm = None,
) -> dict[str, Any]:
    from deep2.metrics.protocols import find_protocol

    rules = find_protocol(protocol).changed(
        hit=hit, min_hit_s=min_hit, deadline_s=deadline, min_alarm_s=min_alarm
    )
    return {"protocol": rules, "merge_gap": merge_gap}


def _reporting(
    out: Out = None,
    pictures: Pictures = None,
    uncovered: UncoveredOption = False,
    column: ColumnOption = None,
) -> dict[str, Any]:
    columns = parse_columns(column)
    return {"out": out, "pictures": pictures, "uncovered": uncovered, "columns": columns}


def print_ending(
    notes: Iterable[str],
    synthetic: bool,
    report: Path | None,
    as_json: bool,
    contents: str = "curves, tables and failures",
) -> None:
    console = stderr if as_json else stdout
    if synthetic:
        console.print("Synthetic: these results say nothing about real patients.")
    for note in notes:
        console.print(f"Note: {note}")
    if report:
        console.print(f"Report: {report}")
    elif not as_json:
        console.print(f"Add --out FOLDER for the report, with {contents}.")


def _print_studies(evaluations: Mapping[str, Any]) -> None:
    from deep2.reports.tables import studies

    for _, table, remark in studies(evaluations):
        print_table(*table)
        stdout.print(remark)


@app.command("eval")
@with_options(
    _reporting, detector_options, _choosing, counting_options, reading_options, dataset_options
)
def evaluate_command(
    dataset: DatasetArgument,
    as_json: JsonOption = False,
    intervals: IntervalMethod = "patient",
    by: Annotated[
        list[str] | None,
        _option("A column of polyps.csv or videos.csv to give results by. Repeatable.", _COUNTING),
    ] = None,
    significant: Annotated[
        list[str] | None,
        _option("A value of `histology` that is clinically significant. Repeatable.", _COUNTING),
    ] = None,
    **shared: Any,
) -> None:
    """Measure a detector on annotated data: polyps detected, false alarms, boxes and masks.

    Without --threshold or --choose-on, the model's own threshold and filter are used.

    If it has none, they are chosen on the val split. Without a val split they are chosen on the
    videos that are scored, which makes the results optimistic.
    """
    from deep2.evaluation import evaluate
    from deep2.reports import tables

    result = evaluate(
        dataset, intervals=intervals, by=by or (), significant=significant or (), **shared
    )
    (stderr if as_json else stdout).print(tables.describe_data(result))
    if as_json:
        print_json(result.summary)
    else:
        if result.scored.videos or result.point or not result.metrics.masks:
            stdout.print(f"Operating point: {tables.point_and_origin(result.point)}")
            stdout.print(f"Protocol: {result.protocol}")
        _print_studies({"": result})
        main = tables.results_table(result)
        print_table(*(main.defined() if result.metrics.masks else main))
        if result.point and result.metrics.found.polyps:
            print_table(*tables.time_in_view(result.metrics))
        if (causes := tables.causes({"Count": result})).rows:
            print_table(*causes)
        if by:
            print_table(*tables.subgroups(result.metrics))
    print_ending(result.notes, result.synthetic, result.report, as_json)


@app.command("compare")
@with_options(_reporting, _choosing, counting_options, reading_options, dataset_options)
def compare_command(
    dataset: DatasetArgument,
    detectors: Annotated[
        list[str],
        typer.Argument(
            help="Two or more: predictions, starter, starter-large, a model folder, FILE.onnx or "
            "FILE.py:NAME."
        ),
    ],
    as_json: JsonOption = False,
    threshold: Annotated[
        list[str] | None,
        _option(
            "A fixed threshold, or `own` for the model's own threshold and filter. Give it once "
            "for all detectors, or once for each in their order.",
            _POINT,
        ),
    ] = None,
    k: Annotated[
        list[int] | None, _option("The filter's k: once for all, or once for each.", _POINT)
    ] = None,
    n: Annotated[
        list[int] | None, _option("The filter's n: once for all, or once for each.", _POINT)
    ] = None,
    **shared: Any,
) -> None:
    """Compare detectors on the same videos, at fixed thresholds or the same false-alarm limits.

    Without --threshold, a new threshold and filter are chosen for each detector. They are chosen on
    the val split if every detector has boxes for it, and otherwise on the videos that are scored.
    """
    from deep2.evaluation import compare
    from deep2.reports import tables

    result = compare(
        dataset, detectors, threshold=threshold or None, k=k or None, n=n or None, **shared
    )
    if as_json:
        print_json(result.summary)
    else:
        stdout.print(tables.describe_data(result.first))
        if result.first.scored.videos or not result.first.metrics.masks:
            stdout.print(f"Protocol: {result.first.protocol}\nLimits: {result.first.budget}")
        _print_studies(result.evaluations)
        print_table(*tables.detectors(result.evaluations))
        if result.pairs:
            print_table(*tables.differences(result.pairs))
            stdout.print(
                "Intervals and p values take the patient as the unit. If every patient shows the "
                "same difference, there is no interval."
            )
    print_ending(result.notes, result.synthetic, result.report, as_json)


def _parse_groups(pairs: Iterable[str]) -> dict[str, list[str]]:
    groups: dict[str, list[str]] = {}
    for pair in pairs:
        name, _, readers = (part.strip() for part in pair.partition("="))
        if not (name and readers):
            raise InputError(f"--group {pair}: give it as NAME=READER, such as experts=expert-*.")
        groups.setdefault(name, []).append(readers)
    return groups


@app.command("eval-types")
@with_options(dataset_options)
def types_command(
    polyps: Annotated[
        Path, typer.Argument(help="A table with polyp_id and histology, or a dataset.")
    ],
    calls: Annotated[
        list[str],
        _option(
            "A table with polyp_id and call, stored boxes with a label, or a model. Repeatable."
        ),
    ],
    neoplastic: Annotated[
        list[str], _option("A histology or call that is neoplastic. Repeatable.")
    ],
    non_neoplastic: Annotated[
        list[str] | None, _option("A call that is neither neoplastic nor a histology. Repeatable.")
    ] = None,
    group: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=READER",
            help="Pool several readers under one name; * stands for any text. Repeatable.",
        ),
    ] = None,
    high_confidence: Annotated[
        float | None, _option("The lowest confidence, or model's probability, that counts as high.")
    ] = None,
    rectosigmoid: Annotated[
        list[str] | None,
        _option(
            "A value of `location` that lies in the rectum or sigmoid, if its name does not make "
            "that clear. Repeatable."
        ),
    ] = None,
    threshold: Annotated[
        float, _option("Only boxes with at least this score decide a polyp's type.")
    ] = 0,
    abstain_below: Annotated[
        float, _option("A model makes no call if its probability is below this.")
    ] = 0,
    split: Split = None,
    prediction_format: PredictionFormatOption = None,
    column: ColumnOption = None,
    out: Annotated[Path | None, _option("A folder for the report and tables.")] = None,
    as_json: JsonOption = False,
    **shared: Any,
) -> None:
    """Score optical diagnosis: endoscopists' or models' calls of each polyp's type."""
    from deep2.evaluation.optical_diagnosis import evaluate_types
    from deep2.reports import optical_diagnosis as reports

    result = evaluate_types(
        polyps,
        calls,
        neoplastic=neoplastic,
        non_neoplastic=non_neoplastic or (),
        groups=_parse_groups(group or ()),
        high_confidence=high_confidence,
        rectosigmoid=rectosigmoid or (),
        threshold=threshold,
        abstain_below=abstain_below,
        split=split,
        prediction_format=prediction_format,
        columns=parse_columns(column),
        out=out,
        **shared,
    )
    if as_json:
        print_json(result.summary)
    else:
        stdout.print(reports.describe(result))
        for title, table, remark in reports.sections(result):
            if title != reports.DIFFERENCES:
                stdout.print(f"{title}. {remark}")
                print_table(*table)
    print_ending(result.notes, result.synthetic, result.report, as_json, "paired differences")
