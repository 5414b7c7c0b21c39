"""The evaluation report."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from deep2.metrics.intervals import METHODS
from deep2.metrics.summary import BREAKDOWNS, Results
from deep2.metrics.timeline import run_bounds
from deep2.reports import figures, tables
from deep2.reports.files import write_tables
from endocore.io.files import write_json
from endocore.report import write_report
from endocore.stats import estimate_of

# These two bound the page's size, however long the videos and however many the alerts.
TIMELINE_COLUMNS = 400
MOST_TIMELINES = 1500
LANES = {"ignored": 0, "in view": 0, "true alert": 1, "false alert": 1}


def _lane_path(starts: np.ndarray, ends: np.ndarray, lane: int) -> str:
    """Spans in time order, as SVG strokes of whole columns. Spans that touch become one."""
    left = np.floor(starts).astype(int).clip(0, TIMELINE_COLUMNS - 1)
    right = np.maximum(np.ceil(ends).astype(int), left + 1)
    first, last = run_bounds(left[1:] <= right[:-1], len(left))
    strokes = zip(left[first].tolist(), right[last].tolist(), strict=True)
    return "".join(f"M{start} {lane * 2 + 1}H{stop}" for start, stop in strokes)


def _timelines(evaluation: Results) -> list[dict[str, Any]]:
    """The videos with the most missed polyps first, then those with the most false alarms."""
    videos, polyps, spans = (
        evaluation.videos.set_index("video_id"),
        evaluation.polyps,
        evaluation.spans,
    )
    ignored = spans[spans["kind"] == "ignored"].groupby("video_id")["duration_s"].sum()
    table = pd.DataFrame(
        {
            "seconds": videos["minutes"] * 60 + ignored.reindex(videos.index, fill_value=0),
            "polyps": polyps.groupby("video_id").size().reindex(videos.index, fill_value=0),
        }
    )
    if evaluation.point:
        missed = polyps["video_id"][~polyps["detected"]].value_counts()
        table = table.assign(
            missed=missed.reindex(videos.index, fill_value=0), alarms=videos["false_alarms"]
        ).sort_values(["missed", "alarms"], ascending=False)
    rows_of = spans.groupby(["video_id", "kind"]).indices
    starts = spans["start_s"].to_numpy()
    ends = starts + spans["duration_s"].to_numpy()
    timelines = table.head(MOST_TIMELINES).rename_axis("video_id").reset_index().to_dict("records")
    for video in timelines:
        scale = TIMELINE_COLUMNS / video["seconds"]
        video["paths"] = {
            kind.replace(" ", "-"): _lane_path(starts[rows] * scale, ends[rows] * scale, lane)
            for kind, lane in LANES.items()
            if (rows := rows_of.get((video["video_id"], kind))) is not None
        }
    return timelines


def _tiles(summary: dict[str, Any]) -> list[tuple[str, str, str]]:
    tiles = []
    for label, name, digits, percent in (
        ("Sensitivity", "sensitivity", 1, True),
        ("Localised sensitivity", "localised_sensitivity", 1, True),
        ("False alarms per video", "false_alarms_per_video", 2, False),
        ("False frames", "false_frame_rate", 2, True),
        ("AP50", "ap50", 3, False),
    ):
        value, _, interval = estimate_of(summary, name).text(digits, percent).partition(" ")
        tiles.append((label, value, interval and f"95%: {interval.strip('()')}"))
    return tiles


def settings_of(evaluation: Results) -> list[tuple[str, object]]:
    return [
        ("Protocol", evaluation.protocol),
        ("Budgets", evaluation.budget),
        ("95% intervals", METHODS[evaluation.summary["intervals"]]),
    ]


def write_evaluation_report(evaluation: Results, folder: Path) -> Path:
    summary, front = evaluation.summary, evaluation.frontier
    drawn = {
        "curve": summary["polyps"] and figures.curves({"": evaluation}),
        "time_in_view": summary["polyps"] and evaluation.point and figures.fleeting(summary),
        "endoscopist": summary["endoscopist"] and figures.against_endoscopist(summary),
    }
    uris = {}
    for name, figure in drawn.items():
        if figure:
            uris[name] = figures.publish(figure, folder / name, summary["synthetic"])
        else:  # an earlier result's figure must not pass for this one's
            for kind in ("svg", "pdf"):
                (folder / f"{name}.{kind}").unlink(missing_ok=True)
    settings = [("Operating point", tables.describe_point(summary)), *settings_of(evaluation)]
    settings += [
        (name.capitalize().replace("_", " "), value)
        for name, value in summary["provenance"].items()
    ]
    return write_report(
        folder / "report.html",
        "deep2",
        "evaluation.html",
        title="Polyp detection: evaluation",
        subtitle=tables.describe_data(summary),
        synthetic=summary["synthetic"],
        summary=summary,
        tiles=_tiles(summary),
        settings=settings,
        tables=tables,
        front=front,
        figures=uris,
        timelines=_timelines(evaluation),
        columns=TIMELINE_COLUMNS,
    )


def write_evaluation(results: Results, folder: Path) -> None:
    # polyps.csv and videos.csv are a dataset's names, so results go by others.
    files = {"per_polyp": results.polyps, "per_alarm": results.alarms, "per_video": results.videos}
    files |= {"curve": results.curve, "frontier": results.frontier}
    files |= {f"by_{name}": results.table(name) for name in BREAKDOWNS}
    write_tables(folder, files, results.summary["synthetic"])
    write_json(folder / "metrics.json", results.summary)
    write_evaluation_report(results, folder)
